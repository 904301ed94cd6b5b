# The penalized deviance, by observation.

dic.samples <- function(model, n.iter, thin = 1, type = "pD", ...) {
  if (length(self_of(model)$state) < 2) {
    stop("2 or more parallel chains required")
  }
  type <- match.arg(type, c("pD", "popt"))
  load.module("dic", quiet = TRUE)
  monitors <- monitored(model, c("deviance", type), n.iter, thin, "mean", ...)
  if (length(monitors) < 2) {
    stop("Failed to set monitors")
  }
  parts <- lapply(monitors, function(x) structure(x$values, names = x$names, class = "mcarray"))
  structure(list(deviance = parts$deviance, penalty = parts[[type]], type = type), class = "dic")
}

print.dic <- function(x, digits = max(3, getOption("digits") - 3), ...) {
  totals <- c(sum(x$deviance), sum(x$penalty), sum(x$deviance, x$penalty))
  shown <- vapply(totals, format, "", digits = digits)
  cat(paste(c("Mean deviance: ", "penalty", "Penalized deviance:"), shown, "\n"), sep = "")
  invisible(x)
}

diffdic <- function(dic1, dic2) {
  if (!identical(dic1$type, dic2$type)) {
    stop("incompatible dic object: different penalty types")
  }
  nodes <- names(dic1$deviance)
  if (!setequal(nodes, names(dic2$deviance))) {
    stop("incompatible dic objects: variable names differ")
  }
  penalized <- function(dic) (unclass(dic$deviance) + unclass(dic$penalty))[nodes]
  structure(penalized(dic1) - penalized(dic2), class = "diffdic")
}

`-.dic` <- function(e1, e2) diffdic(e1, e2)

print.diffdic <- function(x, ...) {
  cat("Difference: ", sum(x), "\n", sep = "")
  cat("Sample standard error: ", sqrt(length(x)) * stats::sd(unclass(x)), "\n", sep = "")
  invisible(x)
}
