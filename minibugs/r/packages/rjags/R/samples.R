# Draws, and the forms that rjags gives them.

# Each monitor has its flat `values`, their `shape` and `margins`, and the `names` of its elements.
monitored <- function(model, nodes, n.iter, thin, type, ...) {
  self <- self_of(model)
  if (!is.character(nodes) || !length(nodes)) {
    stop("variable.names must be a character vector", call. = FALSE)
  }
  if (!is_count(n.iter)) {
    stop("n.iter must be a positive integer", call. = FALSE)
  }
  if (!is_count(thin)) {
    stop("thin must be a positive integer", call. = FALSE)
  }
  if (!is.character(type) || !length(type) %in% c(1, length(nodes))) {
    stop("type must be a character vector, of length 1 or that of variable.names", call. = FALSE)
  }
  thin <- floor(thin)
  if (n.iter < thin) {
    stop("Invalid n.iter: it is less than thin", call. = FALSE)
  }
  requests <- mapply(list, paste(nodes), type, SIMPLIFY = FALSE, USE.NAMES = FALSE)
  n.iter <- n.iter %/% thin * thin
  arguments <- list(requests, n.iter, thin, "dic" %in% list.modules(), progress = wants_progress(...))
  reply <- .call_python(python_of(self), "sample", arguments)
  take_status(self, reply$status)
  for (text in reply$refusals) {
    warning(text, call. = FALSE)
  }
  if (!length(reply$monitors)) {
    stop("No valid monitors set", call. = FALSE)
  }
  self$is_adapting <- FALSE
  for (text in reply$problems) {
    warn_of_draws(text)
  }
  iterations <- c(start = self$iteration - n.iter + thin, end = self$iteration, thin = thin)
  monitors <- lapply(reply$monitors, c, list(iterations = iterations))
  stats::setNames(monitors, vapply(monitors, `[[`, "", "node"))
}

# rjags never warns of poor draws, so some packages take any warning for a failure, and drop the fit.
# Within their tryCatch(warning = ), ours is shown as a warning but does not have that class.
warn_of_draws <- function(text) {
  catches <- function(k) identical(sys.function(k), tryCatch) && "warning" %in% names(sys.call(k))
  is_caught <- any(vapply(seq_len(sys.nframe()), catches, NA))
  classes <- c("minibugs_warning", if (!is_caught) "warning", "condition")
  warning(structure(list(message = text, call = NULL), class = classes))
}

as_mcarray <- function(monitor) {
  extents <- c(monitor$shape, unlist(monitor$margins))
  storage.mode(extents) <- "integer"
  structure(
    monitor$values,
    dim = extents, class = "mcarray", varname = monitor$node, type = monitor$type,
    iterations = monitor$iterations
  )
}

jags.samples <- function(model, variable.names, n.iter, thin = 1, type = "trace",
                         force.list = FALSE, ...) {
  arrays <- lapply(monitored(model, variable.names, n.iter, thin, type, ...), as_mcarray)
  types <- vapply(arrays, attr, "", "type")
  by_type <- split(arrays, factor(types, intersect(type, types)))
  if (length(by_type) == 1 && !force.list) by_type[[1]] else by_type
}

# The values run over the elements, then the iterations, then the chains.
chain_matrix <- function(values, names, iterations, chain) {
  size <- length(names) * iterations
  own <- values[((chain - 1) * size + 1):(chain * size)]
  matrix(own, iterations, byrow = TRUE, dimnames = list(NULL, names))
}

coda.samples <- function(model, variable.names = NULL, n.iter, thin = 1, na.rm = TRUE, ...) {
  monitors <- monitored(model, variable.names, n.iter, thin, "trace", ...)
  if (!all(vapply(monitors, function(x) length(x$margins) == 2, NA))) {
    stop("Invalid dimensions for sampled output")
  }
  chains <- lapply(seq_len(model$nchain()), function(chain) {
    do.call(cbind, lapply(unname(monitors), function(x) {
      chain_matrix(x$values, x$names, x$margins$iteration, chain)
    }))
  })
  if (isTRUE(na.rm) && anyNA(chains, recursive = TRUE)) {
    has_gaps <- Reduce(`|`, lapply(chains, function(x) colSums(is.na(x)) > 0))
    chains <- lapply(chains, function(x) x[, !has_gaps, drop = FALSE])
  }
  iterations <- monitors[[1]]$iterations
  mcmc.list(lapply(chains, mcmc, start = iterations[["start"]], thin = iterations[["thin"]]))
}

is_margin <- function(x) seq_along(dim(x)) %in% which(names(dim(x)) %in% c("iteration", "chain"))

summary.mcarray <- function(object, FUN, ...) {
  margins <- is_margin(object)
  stat <- if (any(margins)) apply(unclass(object), which(!margins), FUN, ...) else c(object)
  structure(list(stat = stat, drop.dims = dim(object)[margins]), class = "summary.mcarray")
}

print.summary.mcarray <- function(x, ...) {
  cat("mcarray:\n")
  print(x$stat, ...)
  if (length(x$drop.dims)) {
    cat("\nMarginalizing over:", paste0(names(x$drop.dims), "(", x$drop.dims, ")", collapse = ","), "\n")
  }
  invisible(x)
}

print.mcarray <- function(x, ...) {
  print(summary(x, mean), ...)
  invisible(x)
}

# Some packages call this by its name in rjags.
coda.names <- function(varname, shape) {
  if (prod(shape) == 1) {
    return(varname)
  }
  ranges <- lapply(shape, seq_len)
  if (grepl("[", varname, fixed = TRUE)) {
    ends <- strsplit(scan(text = gsub(".*[[]|[]]| ", "", varname), what = "", sep = ",", quiet = TRUE), ":")
    ranges <- lapply(ends, function(x) if (length(x)) as.integer(x[1]):as.integer(x[length(x)]))
    is_block <- lengths(ranges) != 1
    ranges[is_block] <- Map(function(x, n) if (is.null(x)) seq_len(n) else x, ranges[is_block], shape)
  }
  paste0(sub("[[].*", "", varname), "[", do.call(paste, c(expand.grid(unname(ranges)), sep = ",")), "]")
}

as.mcmc.list.mcarray <- function(x, ...) {
  extents <- dim(x)
  if (!"iteration" %in% names(extents)) {
    stop("Bad iteration dimension in mcarray")
  }
  varname <- if (is.null(attr(x, "varname"))) "var" else attr(x, "varname")
  names <- coda.names(varname, extents[!is_margin(x)])
  chains <- if ("chain" %in% names(extents)) extents[["chain"]] else 1
  order <- order(match(names(extents), c("iteration", "chain"), 0))
  values <- aperm(unclass(x), order)
  mcmc.list(lapply(seq_len(chains), function(chain) {
    mcmc(chain_matrix(values, names, extents[["iteration"]], chain))
  }))
}
