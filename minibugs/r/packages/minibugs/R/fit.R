# A fit's draws, in the forms that R and its packages take.

# The names along each array of the data, which a node of the same name gets back.
dimnames_in <- function(data) {
  if (is.list(data) && !is.data.frame(data)) {
    Filter(length, lapply(data, function(x) if (is.atomic(x)) dimnames(as.array(x))))
  }
}

draws <- function(fit, node) {
  values <- .call_python(NULL, "item", list(fit, node))
  values <- aperm(values, c(2, 1, seq_along(dim(values))[-(1:2)]))
  labels <- attr(fit, "dimnames_of")[[node]]
  if (is.null(labels) && inherits(fit, "minibugs_fit")) {
    labels <- .call_python(NULL, "labels_of", list(fit, node))
  }
  if (is.list(labels) && length(labels) && length(labels) == length(dim(values)) - 2) {
    dimnames(values) <- c(list(NULL, NULL), labels)
  }
  values
}

draws_table <- function(fit) {
  table <- .call_python(NULL, "draws_table", list(fit))
  dimnames(table$draws) <- list(iteration = NULL, chain = NULL, variable = table$names)
  table
}

as.array.minibugs_fit <- function(x, ...) draws_table(x)$draws

as_rows <- function(values) {
  matrix(values, ncol = dim(values)[3], dimnames = list(NULL, dimnames(values)[[3]]))
}

as.matrix.minibugs_fit <- function(x, ...) as_rows(as.array(x))

as.data.frame.minibugs_fit <- function(x, ...) as.data.frame(as.matrix(x), ...)

coef.minibugs_fit <- function(object, ...) {
  stats::setNames(object$summary$mean, rownames(object$summary))
}

as.mcmc.list.minibugs_fit <- function(x, ...) {
  table <- draws_table(x)
  coda::mcmc.list(lapply(seq_len(dim(table$draws)[2]), function(chain) {
    coda::mcmc(as_rows(table$draws[, chain, , drop = FALSE]), start = table$start, thin = table$thin)
  }))
}

summary.minibugs_fit <- function(object, monitor = NULL, quantiles = NULL, hdi = NULL, ...) {
  if (!is.null(monitor)) {
    object <- object$summarise(monitor)
  }
  if (is.null(quantiles) && is.null(hdi)) object$summary else object$table(quantiles, hdi)$summary
}

predict.minibugs_fit <- function(object, newdata = NULL, ..., seed = NULL) {
  object$predict(as_data(newdata), ..., seed = seed_or_drawn(seed))
}

as_draws.minibugs_fit <- function(x, ...) posterior::as_draws_array(as.array(x))

ROWS_TO_A_PAGE <- 4

plot.minibugs_fit <- function(x, nodes = NULL, kind = NULL, ..., path = NULL) {
  if (!is.null(kind) || !is.null(path) || ...length() || attr(x, "type") != "Result") {
    options <- Filter(Negate(is.null), list(nodes = nodes, kind = kind, ...))
    return(do.call(plot.minibugs_object, c(list(x, path = path), options)))
  }
  table <- draws_table(x)
  arrays <- sub("[[].*", "", table$names)
  if (length(unknown <- setdiff(nodes, c(table$names, arrays)))) {
    fail(sprintf("%s is not among the results", unknown[1]))
  }
  shown <- table$names[is.null(nodes) | table$names %in% nodes | arrays %in% nodes]
  before <- graphics::par(
    mfrow = c(min(length(shown), ROWS_TO_A_PAGE), 2), mar = c(3, 3, 2, 1), mgp = c(1.8, 0.6, 0),
    ask = length(shown) > ROWS_TO_A_PAGE && grDevices::dev.interactive()
  )
  on.exit(graphics::par(before))
  iterations <- seq(table$start, by = table$thin, length.out = dim(table$draws)[1])
  for (name in shown) {
    values <- table$draws[, , name]
    if (any(is.finite(values))) {
      graphics::matplot(iterations, values, type = "l", lty = 1, main = name, xlab = "iteration", ylab = "")
      graphics::hist(values, breaks = 40, freq = FALSE, border = NA, main = name, xlab = "", ylab = "")
    }
  }
  invisible(x)
}
