# One function for each command. The options are those of the Python function of the same name.

run <- function(model, data = NULL, ..., seed = NULL, progress = interactive()) {
  fit <- with_options(
    "run", as_model(model), as_data(data),
    options = list(..., seed = seed_or_drawn(seed), progress = progress)
  )
  attr(fit, "dimnames_of") <- dimnames_in(data)
  warn_if_interrupted(fit)
}

seed_or_drawn <- function(seed) if (is.null(seed)) sample.int(.Machine$integer.max, 1) else seed

warn_if_interrupted <- function(fit) {
  if (isTRUE(fit$interrupted)) {
    tell_problems("interrupted; the result has the draws so far")
  }
  fit
}

extend <- function(fit, draws = NULL) {
  longer <- fit$extend(draws)
  attr(longer, "dimnames_of") <- attr(fit, "dimnames_of")
  warn_if_interrupted(longer)
}

load_fit <- function(path) invoke("load", path.expand(path))

check <- function(model, data = NULL, ...) {
  with_options("check", as_model(model), as_data(data), options = list(...))
}

mle <- function(model, data = NULL, ...) {
  with_options("mle", as_model(model), as_data(data), options = list(...))
}

explain <- function(model, data = NULL, ...) {
  with_options("explain", as_model(model), as_data(data), options = list(...))
}

compare <- function(model, data = NULL, ..., seed = NULL) {
  options <- list(..., seed = seed_or_drawn(seed))
  with_options("compare", as_model(model), as_data(data), options = options)
}

evidence <- function(..., data = NULL, method = "auto", seed = NULL, max_time = NULL, options = list()) {
  models <- named_models(list(...), substitute(list(...)))
  options <- c(options, list(method = method, seed = seed_or_drawn(seed), max_time = max_time))
  options$data <- as_data(data)
  with_options("evidence", models, options = options)
}

criteria <- function(fit, unit = NULL, refits = NULL) fit$information_criteria(unit, refits)

# Each model is named as the caller named it, or else as the caller wrote it.
named_models <- function(models, call) {
  models <- lapply(models, as_model)
  labels <- vapply(as.list(call)[-1], function(x) {
    if (is.name(x) || (is.character(x) && file.exists(x[1]))) as.character(x) else ""
  }, "")
  labels[nzchar(names(labels))] <- names(labels)[nzchar(names(labels))]
  names(models) <- make.unique(ifelse(nzchar(labels), labels, paste("model", seq_along(labels))))
  models
}

compare_models <- function(..., data = NULL, options = list()) {
  models <- named_models(list(...), substitute(list(...)))
  if (!all(vapply(models, inherits, NA, "minibugs_fit"))) {
    options$data <- as_data(data)
    options$seed <- seed_or_drawn(options[["seed"]])
  }
  with_options("compare_models", models, options = options)
}

learn <- function(network, data, ..., seed = NULL) {
  options <- list(..., seed = seed_or_drawn(seed))
  with_options("learn", as_model(network), as_data(data), options = options)
}

query <- function(network, target = NULL, given = NULL, seed = NULL) {
  given <- if (length(given)) lapply(as.list(given), as.vector)
  invoke("query", as_model(network), target, given, seed = seed_or_drawn(seed))
}
