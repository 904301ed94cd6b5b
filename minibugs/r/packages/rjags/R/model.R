# A model is a list of functions that share the environment `self`. That holds all that is needed to
# make the model again in Python: its text, its data, and the last state of its chains.

jags.model <- function(file, data = NULL, inits, n.chains = 1, n.adapt = 1000, quiet = FALSE) {
  if (missing(file)) {
    stop("Model file name missing")
  }
  if (!is.numeric(n.chains) || length(n.chains) != 1 || !isTRUE(n.chains >= 1)) {
    stop("You must have at least one chain")
  }
  self <- new_self(read_model(file), if (is.character(file)) file else "model", n.adapt, quiet)
  variables <- unlist(.call_python(NULL, "names_in_model", list(self$text, self$name)))
  self$data <- used_data(data, as.character(variables))
  self$state <- inits_of_chains(if (!missing(inits)) inits, floor(n.chains), variables)
  compile(self)
  model_object(self)
}

new_self <- function(lines, name, n.adapt, quiet) {
  list2env(parent = emptyenv(), list(
    lines = lines, text = paste(lines, collapse = "\n"), name = name, n.adapt = n.adapt, quiet = quiet
  ))
}

model_object <- function(self) {
  force(self)
  structure(class = "jags", list(
    ptr = function() self,
    data = function() {
      data <- if (is.null(self$facts$data)) self$data else in_jags_order(self$facts$data)
      Filter(function(x) !all(is.na(x)), data)
    },
    model = function() self$lines,
    state = function(internal = FALSE) {
      lapply(self$state, function(x) x[internal | !startsWith(as.character(names(x)), ".RNG.")])
    },
    nchain = function() length(compiled(self)$state),
    iter = function() compiled(self)$iteration,
    sync = function() invisible(self$state),
    recompile = function() compile(self)
  ))
}

self_of <- function(model) {
  if (!inherits(model, "jags")) {
    stop("Invalid JAGS model", call. = FALSE)
  }
  self <- tryCatch(model$ptr(), error = function(error) NULL)
  if (!is.environment(self)) {
    stop("this model was made by the real rjags\n  hint: make it again with jags.model(",
      "textConnection(m$model()), m$data(), m$state(), length(m$state()))", call. = FALSE
    )
  }
  compiled(self)
}

# In a fork, or after the end of the Python process, the model is made again where it had got to.
compiled <- function(self) {
  if (is.null(self$python) || !.is_from_this_session(self$python)) {
    stop("JAGS model must be recompiled", call. = FALSE)
  }
  self
}

python_of <- function(self) {
  if (!.is_live(self$python)) {
    make_in_python(self, self$iteration)
  }
  self$python
}

make_in_python <- function(self, iteration) {
  made <- .call_python(NULL, "jags_model", list(
    "glm" %in% list.modules(), self$text, self$name, self$data, self$state, iteration,
    self$facts$data_seed
  ))
  self$python <- made$python
  self$facts <- made$facts
  take_status(self, made$status)
}

take_status <- function(self, status) {
  self$iteration <- if (status$iteration < 2^31) as.integer(status$iteration) else status$iteration
  self$state <- status$state
  for (note in if (!self$quiet) status$notes) {
    message("note: ", note)
  }
}

compile <- function(self) {
  renew_copies_of_update()
  make_in_python(self, iteration = 0)
  if (!self$quiet) {
    cat(sprintf(
      paste0(
        "Compiling model graph (minibugs)\nGraph information:\n   Observed stochastic nodes: %.0f\n",
        "   Unobserved stochastic nodes: %.0f\n   Total graph size: %.0f\n\nInitializing model\n\n"
      ),
      self$facts$observed, self$facts$unobserved, self$facts$size
    ))
  }
  self$is_adapting <- self$facts$adapts
  if (self$n.adapt > 0) {
    adapt(model_object(self), self$n.adapt, TRUE, progress.bar = if (self$quiet) "none" else getOption("jags.pb"))
  }
  invisible()
}

wants_progress <- function(progress.bar = getOption("jags.pb"), ...) {
  !is.null(progress.bar) && match.arg(progress.bar, c("text", "gui", "none")) != "none" && interactive()
}

is_count <- function(n) is.numeric(n) && length(n) == 1 && is.finite(n) && n >= 1

advance <- function(object, n.iter, ...) {
  self <- self_of(object)
  if (!is_count(n.iter)) {
    stop("Invalid n.iter", call. = FALSE)
  }
  arguments <- list(floor(n.iter), progress = wants_progress(...))
  take_status(self, .call_python(python_of(self), "update", arguments))
  invisible()
}

update.jags <- function(object, n.iter = 1, by, progress.bar = getOption("jags.pb"), ...) {
  # A package that copied this function when it was installed may later meet the real rjags.
  if (!exists("advance", environment(sys.function()), inherits = FALSE)) {
    return(update.jags(object, n.iter, progress.bar = progress.bar))
  }
  advance(object, n.iter, progress.bar = progress.bar)
}

# The chains get a whole warm-up when they first move, so any adaptation is enough. As in JAGS, the
# iterations only count if JAGS would have something to tune.
adapt <- function(object, n.iter, end.adaptation = FALSE, ...) {
  self <- self_of(object)
  if (!self$is_adapting) {
    return(TRUE)
  }
  if (n.iter > 0) {
    advance(object, ceiling(n.iter), ...)
  }
  self$is_adapting <- !end.adaptation
  self$iteration > 0
}

coef.jags <- function(object, chain = 1, ...) {
  if (!is_count(chain) || chain > object$nchain()) {
    stop("Invalid chain")
  }
  object$state()[[chain]]
}

variable.names.jags <- function(object, ...) as.character(self_of(object)$facts$variables)

list.samplers <- function(object) {
  samplers <- .call_python(python_of(self_of(object)), "samplers")
  stats::setNames(as.list(samplers$nodes), as.character(samplers$titles))
}

print.jags <- function(x, ...) {
  cat("JAGS model:\n\n", paste0(x$model(), "\n"), sep = "")
  has_gaps <- vapply(x$data(), anyNA, NA)
  if (!all(has_gaps)) {
    cat("Fully observed variables:\n", names(which(!has_gaps)), "\n")
  }
  if (any(has_gaps)) {
    cat("Partially observed variables:\n", names(which(has_gaps)), "\n")
  }
  invisible(x)
}
