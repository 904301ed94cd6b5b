# The Python process that does all the work. Each R process has its own, started on first use, and
# it ends when that R does. A fork sees that its process number differs, and starts another.

PROTOCOL <- "1"
SECONDS_TO_START <- 120

session <- new.env(parent = emptyenv())

.onLoad <- function(libname, pkgname) {
  session$folder <- file.path(libname, pkgname)
  # Compared by identity. A fork inherits it, and a saved object gets a mere copy.
  session$origin <- new.env(parent = emptyenv())
}

python_path <- function() {
  chosen <- Sys.getenv("MINIBUGS_PYTHON")
  recorded <- file.path(session$folder, "python.txt")
  if (!nzchar(chosen) && file.exists(recorded)) {
    chosen <- enc2native(readLines(recorded, n = 1, encoding = "UTF-8"))
  }
  if (!file.exists(chosen)) {
    cannot_start(sprintf("there is no Python at '%s'", chosen))
  }
  chosen
}

cannot_start <- function(reason) {
  fail(paste0(
    "cannot start minibugs: ", reason,
    "\n  hint: run 'minibugs install-r' again, or set MINIBUGS_PYTHON to a Python that has minibugs"
  ))
}

log_of <- function(process) {
  # It may not exist yet, and Windows may keep it locked.
  lines <- tryCatch(suppressWarnings(readLines(process$log)), error = function(error) NULL)
  paste(utils::tail(lines, 15), collapse = "\n")
}

start_process <- function() {
  folder <- tempfile(paste0("minibugs", Sys.getpid(), "-"), tempdir(check = TRUE))
  dir.create(folder, mode = "0700")
  announcement <- file.path(folder, "address")
  process <- list2env(list(owner = Sys.getpid(), log = file.path(folder, "log")), parent = emptyenv())
  # -P keeps files in the working directory from being imported.
  arguments <- c("-P", "-m", "minibugs.r", shQuote(announcement), Sys.getpid())
  system2(python_path(), arguments, stdout = process$log, stderr = process$log, wait = FALSE)

  deadline <- Sys.time() + SECONDS_TO_START
  while (!file.exists(announcement)) {
    if (grepl("No module named|Error: |Unknown option", log_of(process)) || Sys.time() > deadline) {
      cannot_start(log_of(process))
    }
    Sys.sleep(0.01)
  }
  lines <- readLines(announcement)
  unlink(announcement)
  if (lines[1] != PROTOCOL) {
    cannot_start("this R package is from another version of it")
  }
  process$port <- as.integer(lines[2])
  process$password <- charToRaw(lines[3])
  process$answer <- charToRaw(lines[4])
  process$id <- as.integer(lines[5])
  # Handles hold this and not the process, so that no secret is saved with them.
  process$mark <- new.env(parent = emptyenv())
  process
}

own_process <- function() {
  if (identical(session$process$owner, Sys.getpid())) session$process
}

connect_to <- function(process) {
  tryCatch(
    suppressWarnings(socketConnection(
      "127.0.0.1", process$port, blocking = TRUE, open = "r+b", timeout = 86400L
    )),
    error = function(error) NULL
  )
}

# One request and its reply. `on_interrupt` is "stop", or "keep" to end the work and take its result.
exchange <- function(request, on_progress, on_interrupt) {
  if (is.null(own_process())) {
    session$process <- start_process()
  }
  process <- session$process
  request$release <- as.list(process$unused)
  process$unused <- NULL
  bytes <- serialize(request, NULL, xdr = FALSE, version = 2)
  if (length(bytes) > .Machine$integer.max - 100) {
    fail("the data take more than the limit of 2 GB")
  }

  if (is.null(connection <- connect_to(process))) {
    process_ended(process)
  }
  on.exit(close(connection))
  writeBin(c(process$password, writeBin(length(bytes), raw()), bytes), connection)
  if (on_interrupt == "stop") {
    return(reply_on(connection, process, on_progress))
  }
  is_first <- TRUE
  withCallingHandlers(reply_on(connection, process, on_progress), interrupt = function(condition) {
    if (is_first && !is.null(findRestart("resume"))) {
      is_first <<- FALSE
      writeBin(as.raw(1), connection)
      invokeRestart("resume")
    }
  })
}

reply_on <- function(connection, process, on_progress) {
  await(connection)
  if (!identical(readBin(connection, "raw", length(process$answer)), process$answer)) {
    process_ended(process)
  }
  repeat {
    await(connection)
    reply <- tryCatch(unserialize(connection), error = function(error) NULL)
    if (is.null(reply)) {
      process_ended(process)
    }
    if (is.null(reply$progress)) {
      return(reply)
    }
    on_progress(reply$progress)
  }
}

# R cannot resume from an interrupt that it takes within a wait, so it is taken between waits.
await <- function(connection) {
  while (!suspendInterrupts(socketSelect(list(connection), timeout = 0.1))) Sys.sleep(0)
}

process_ended <- function(process) {
  session$process <- NULL
  fail(paste(
    "the Python process of minibugs has ended; the next call starts another", log_of(process),
    sep = "\n"
  ))
}

jags_path <- function() {
  folder <- dirname(python_path())
  places <- file.path(folder, c("minibugs-jags", "minibugs-jags.exe", "Scripts/minibugs-jags.exe"))
  places <- c(places, Sys.which("minibugs-jags"))
  if (!any(file.exists(places))) {
    fail("the program minibugs-jags was not found\n  hint: install minibugs again with pip")
  }
  unname(places[file.exists(places)][1])
}
