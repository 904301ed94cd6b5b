\name{minibugs-internal}
\alias{.call_python}
\alias{.is_live}
\alias{.is_from_this_session}
\title{For the Stand-In for rjags}
\description{These may change in any version.}
\keyword{internal}
