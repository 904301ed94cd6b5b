# Prints what the installer needs to know of this R, as lines of a key, a tab and a value.
user <- strsplit(Sys.getenv("R_LIBS_USER"), .Platform$path.sep, fixed = TRUE)[[1]][1]
facts <- c(major = R.version$major, bin = R.home("bin"), user = path.expand(user))
lines <- c(paste0(names(facts), "\t", facts), paste0("library\t", .libPaths()))
writeLines(c("", enc2utf8(lines)), useBytes = TRUE)
