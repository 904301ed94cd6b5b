# Python's objects as R holds them: their text, their plain data, and a handle for asking more.

from_python <- function(x) {
  if (inherits(x, "minibugs_reference")) {
    return(new_object(unclass(x)))
  }
  if (is.list(x) && !is.data.frame(x) && length(x)) {
    nested <- vapply(x, is.list, NA)
    x[nested] <- lapply(x[nested], from_python)
  }
  x
}

new_handle <- function(number) {
  handle <- list2env(
    list(number = number, mark = session$process$mark, origin = session$origin),
    parent = emptyenv()
  )
  reg.finalizer(handle, release)
  handle
}

is_live_handle <- function(handle) {
  !is.null(handle$mark) && identical(handle$mark, own_process()$mark)
}

release <- function(handle) {
  if (is_live_handle(handle)) {
    session$process$unused <- c(session$process$unused, handle$number)
  }
  handle$mark <- NULL
}

new_object <- function(reference) {
  # The box can take a new handle, when a saved fit is opened again.
  box <- list2env(list(handle = new_handle(reference$number)), parent = emptyenv())
  box$saved <- reference$saved
  tell_notes(reference$notes)
  tell_problems(reference$problems)
  structure(
    reference$fields,
    text = reference$text, box = box, type = reference$type,
    class = c(if (reference$has_draws) "minibugs_fit", "minibugs_object")
  )
}

handle_of <- function(x) attr(x, "box")$handle

.is_live <- function(x) is_live_handle(handle_of(x))

.is_from_this_session <- function(x) identical(handle_of(x)$origin, session$origin)

live_handle <- function(x) {
  box <- attr(x, "box")
  if (!.is_live(x)) {
    if (is.null(box$saved)) {
      fail(paste(
        "this result is from another R process, and keeps only its text and its fields",
        "  hint: compute it again here", sep = "\n"
      ))
    }
    reopened <- suppressMessages(suppressWarnings(.call_python(NULL, "reopened", list(box$saved))))
    box$handle <- handle_of(reopened)
  }
  box$handle
}

`$.minibugs_object` <- function(x, name) {
  if (name %in% names(x)) .subset2(x, name) else .call_python(x, name, NULL)
}

.DollarNames.minibugs_object <- function(x, pattern = "") {
  grep(pattern, names(x), value = TRUE)
}

format.minibugs_object <- function(x, ...) attr(x, "text")

print.minibugs_object <- function(x, ...) {
  if (attr(x, "type") == "Picture") show_picture(x) else writeLines(format(x))
  invisible(x)
}

summary.minibugs_object <- function(object, ...) {
  if (is.data.frame(.subset2(object, "summary"))) object$summary else object
}

show_picture <- function(picture) {
  image <- .call_python(NULL, "pixels", list(picture))
  colours <- array(as.integer(image$bytes), c(3, image$width, image$height))
  before <- graphics::par(mar = c(0, 0, 0, 0))
  on.exit(graphics::par(before))
  plot(grDevices::as.raster(aperm(colours), max = 255))
}

plot.minibugs_object <- function(x, ..., path = NULL) {
  picture <- if (attr(x, "type") == "Picture") x else x$plot(path, ...)
  if (is.null(path)) show_picture(picture)
  invisible(x)
}
