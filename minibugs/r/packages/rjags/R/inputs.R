# The model's text, the data and the initial values, as jags.model takes them.

read_model <- function(file) {
  if (inherits(file, "connection")) {
    return(readLines(file, warn = FALSE))
  }
  if (!is.character(file) || length(file) != 1) {
    stop("'file' must be a character string or connection", call. = FALSE)
  }
  cannot_open <- function(condition) stop("Cannot open model file \"", file, "\"", call. = FALSE)
  tryCatch(suppressWarnings(readLines(file, warn = FALSE)), error = cannot_open)
}

# A factor is its codes, and a data frame is a matrix.
as_numbers <- function(x) {
  if (is.data.frame(x)) {
    x <- data.matrix(x)
  }
  numbers <- as.numeric(x)
  dim(numbers) <- if (length(dim(x)) > 1) unname(dim(x))
  numbers
}

in_jags_order <- function(x) x[order(as.character(names(x)), method = "radix")]

used_data <- function(data, variables) {
  if (is.environment(data)) {
    data <- mget(variables, data, mode = "numeric", ifnotfound = list(NULL))
  } else if (!is.null(data) && !is.list(data)) {
    stop("data must be a list or environment", call. = FALSE)
  }
  data <- as.list(data)[nzchar(names(data))]
  if (anyDuplicated(names(data))) {
    twice <- paste(unique(names(data)[duplicated(names(data))]), collapse = " ")
    stop("Duplicated names in data list: ", twice, call. = FALSE)
  }
  for (name in setdiff(names(data), variables)) {
    warning("Unused variable \"", name, "\" in data", call. = FALSE)
  }
  in_jags_order(lapply(Filter(length, data[names(data) %in% variables]), as_numbers))
}

inits_of_chains <- function(inits, n.chains, variables) {
  if (is.function(inits)) {
    make <- if ("chain" %in% names(formals(inits))) inits else function(chain) inits()
    inits <- lapply(seq_len(n.chains), function(chain) make(chain = chain))
  } else if (!length(inits) || !is.list(inits) || is_one_set(inits)) {
    inits <- rep(list(inits), n.chains)
  } else if (length(inits) != n.chains) {
    stop("Length mismatch between inits and n.chains", call. = FALSE)
  }
  lapply(seq_len(n.chains), function(chain) checked_inits(inits[[chain]], chain, variables))
}

is_one_set <- function(inits) {
  !is.null(names(inits)) && !all(vapply(inits, function(x) is.list(x) && !is.data.frame(x), NA))
}

checked_inits <- function(inits, chain, variables) {
  invalid <- function(...) stop("Invalid parameters for chain ", chain, ":\n", ..., call. = FALSE)
  if (!length(inits)) {
    return(list())
  }
  if (!is.list(inits)) {
    invalid("inits parameter must be a list")
  }
  if (is.null(names(inits)) || !all(nzchar(names(inits)))) {
    invalid("No variable names supplied for the initial values")
  }
  for (name in setdiff(names(inits), c(variables, ".RNG.name", ".RNG.seed", ".RNG.state"))) {
    warning("Unused initial value for \"", name, "\" in chain ", chain, call. = FALSE)
  }
  values <- Filter(length, as.list(inits)[names(inits) %in% c(variables, ".RNG.seed", ".RNG.state")])
  if (length(texts <- Filter(is.character, values))) {
    invalid("Non-numeric initial values supplied for variable(s) ", toString(names(texts)))
  }
  values <- lapply(values, as_numbers)
  values$.RNG.name <- if (length(inits[[".RNG.name"]])) as.character(inits[[".RNG.name"]])[1]
  values
}
