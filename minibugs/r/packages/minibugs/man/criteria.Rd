\name{criteria}
\alias{criteria}
\alias{compare_models}
\title{LOO, WAIC and DIC}
\description{
The criteria of one fit, or of several side by side, with their errors. Lower is better.
}
\usage{
criteria(fit, unit = NULL, refits = NULL)
compare_models(..., data = NULL, options = list())
}
\arguments{
\item{fit}{a result of \code{\link{run}}.}
\item{unit, refits}{the unit of prediction, and the most exact refits that LOO may make.}
\item{\dots}{fits of the same data, or models, which may be named.}
\item{data}{for the models that are not yet fitted.}
\item{options}{a list of \code{unit}, \code{refits} and the options of \code{run}.}
}
\value{
A result that prints as a table. That of \code{compare_models} has a data frame \code{models}.
}
