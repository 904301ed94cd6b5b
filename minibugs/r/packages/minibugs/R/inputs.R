# Models, data and options, from the forms that R's users write them in.

# A path, text in one string or in lines, a connection, or a function whose body is the model.
as_model <- function(model) {
  if (is.function(model)) {
    code <- body(model)
    lines <- deparse(if (identical(code[[1]], quote(`{`))) code else call("{", code),
      width.cutoff = 500L, control = "digits17"
    )
    # R cannot parse `dnorm(0, 1) T(0, )`, so R2WinBUGS has its users put %_% between the two.
    return(paste("model", gsub("%_%", "", paste(lines, collapse = "\n"), fixed = TRUE)))
  }
  if (inherits(model, "connection")) {
    model <- readLines(model, warn = FALSE)
  }
  if (!is.character(model)) {
    return(model)
  }
  model <- paste(model, collapse = "\n")
  if (grepl("{", model, fixed = TRUE, useBytes = TRUE)) model else path.expand(model)
}

# A path, a data frame, a named list or an environment, or a list of those.
as_data <- function(data) {
  if (is.environment(data)) {
    data <- Filter(function(x) is.atomic(x) || is.data.frame(x), as.list(data))
  }
  if (is.character(data) && is.null(names(data))) {
    return(path.expand(data))
  }
  if (!length(data) || is.data.frame(data)) {
    return(if (length(data)) data)
  }
  if (is.null(names(data)) && is.list(data)) {
    return(lapply(data, as_data))
  }
  if (is.null(names(data)) || !all(nzchar(names(data))) || anyDuplicated(names(data))) {
    fail("each item of the data needs a name of its own, as in list(y = y, n = 10)", "DataError")
  }
  lapply(Filter(Negate(is.null), as.list(data)), as_variable)
}

# A data frame within the data is a matrix, as it is for rjags.
as_variable <- function(x) {
  if (is.data.frame(x)) data.matrix(x) else x
}

as_inits <- function(inits, chains) {
  if (is.function(inits)) {
    make <- if ("chain" %in% names(formals(inits))) inits else function(chain) inits()
    inits <- lapply(seq_len(if (is.null(chains)) 4 else chains), function(k) make(chain = k))
  }
  as_data(inits)
}

# R's users may write max.time for max_time.
with_options <- function(name, ..., options) {
  names(options) <- gsub(".", "_", names(options), fixed = TRUE)
  options$inits <- as_inits(options[["inits"]], options[["chains"]])
  .call_python(NULL, name, c(list(...), options), "keep")
}
