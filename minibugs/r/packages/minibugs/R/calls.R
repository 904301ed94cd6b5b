# Calls of Python's functions and methods, and the conditions that they give rise to.

condition <- function(text, ...) {
  structure(class = c(..., "condition"), list(message = text, call = NULL))
}

fail <- function(text, type = "UsageError") {
  kinds <- c(
    ModelError = "minibugs_model_error", DataError = "minibugs_data_error",
    UsageError = "minibugs_usage_error"
  )
  stop(condition(text, unname(kinds[names(kinds) == type]), "minibugs_error", "error"))
}

tell_notes <- function(notes) {
  for (text in notes) message(condition(paste0("note: ", text, "\n"), "minibugs_note", "message"))
}

tell_problems <- function(problems) {
  for (text in problems) warning(condition(text, "minibugs_warning", "warning"))
}

utf8 <- function(texts) {
  is_ready <- Encoding(texts) == "unknown" & validUTF8(texts)
  texts[!is_ready] <- enc2utf8(texts[!is_ready])
  texts
}

# Only vectors and lists go to Python, with the attributes that say what their values mean.
as_plain <- function(x) {
  if (inherits(x, "minibugs_object")) {
    return(structure(live_handle(x)$number, class = "minibugs_handle"))
  }
  if (is.null(x)) {
    return(NULL)
  }
  if (is.factor(x)) {
    return(structure(as.integer(x), dim = dim(x), levels = utf8(levels(x)), class = "factor"))
  }
  if (is.list(x)) {
    plain <- lapply(unname(as.list(x)), as_plain)
    names(plain) <- if (length(names(x))) utf8(names(x))
    return(structure(plain, class = if (is.data.frame(x)) "data.frame"))
  }
  if (!typeof(x) %in% c("logical", "integer", "double", "character", "raw")) {
    fail(sprintf("a value of class %s cannot be passed to minibugs", class(x)[1]))
  }
  plain <- if (is.character(x)) utf8(as.vector(x)) else as.vector(x)
  dim(plain) <- dim(x)
  plain
}

progress_bar <- function(wanted) {
  began <- Sys.time()
  width <- 0
  draw <- function(progress) {
    if (Sys.time() > began + 1) {
      filled <- round(20 * progress$fraction)
      line <- sprintf(
        "%s [%s%s] %3.0f%%", progress$phase, strrep("#", filled), strrep("-", 20 - filled),
        100 * progress$fraction
      )
      line <- paste0(line, sprintf("  %.0f s left", as.numeric(progress$seconds_left)))
      width <<- max(width, nchar(line))
      cat("\r", formatC(line, width = -width), sep = "", file = stderr())
    }
  }
  clear <- function() if (width) cat("\r", strrep(" ", width), "\r", sep = "", file = stderr())
  if (isTRUE(wanted)) structure(draw, clear = clear) else if (is.function(wanted)) wanted
}

# With no `target`, `name` is a function of the package. With no `arguments`, it is only looked up.
.call_python <- function(target, name, arguments = list(), on_interrupt = "stop") {
  is_named <- nzchar(if (is.null(names(arguments))) character(length(arguments)) else names(arguments))
  options <- arguments[is_named]
  on_progress <- progress_bar(options[["progress"]])
  options$progress <- if (!is.null(on_progress)) TRUE
  if (!is.null(attr(on_progress, "clear"))) {
    on.exit(attr(on_progress, "clear")())
  }
  request <- as_plain(list(
    target = target, name = name, options = as.list(options), folder = getwd(),
    arguments = if (!is.null(arguments)) unname(arguments[!is_named])
  ))
  reply <- exchange(request, on_progress, on_interrupt)
  if (!is.null(reply$error)) {
    fail(reply$error, reply$type)
  }
  tell_notes(reply$warnings)
  if (isTRUE(reply$is_method)) {
    return(function(...) .call_python(target, name, list(...), "keep"))
  }
  if (isTRUE(reply$is_target)) {
    # The method has changed the object. What R held before stays as it was, and is reopened if used.
    release(handle_of(target))
  }
  from_python(reply$value)
}

invoke <- function(name, ...) {
  .call_python(NULL, name, list(...), "keep")
}
