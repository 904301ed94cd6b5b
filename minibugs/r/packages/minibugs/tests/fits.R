library(minibugs)

raises <- function(code, class, words) {
  caught <- tryCatch({ code; NULL }, condition = identity)
  stopifnot(inherits(caught, class), grepl(words, conditionMessage(caught), fixed = TRUE))
}
near <- function(x, y, by) stopifnot(abs(x - y) < by)

# A closed form, from text, lines, a file and a function
coin <- "model { heads ~ dbin(theta, 10)  theta ~ dbeta(1, 1) }"
path <- tempfile("a model ")
writeLines(coin, path)
as_function <- function() {
  heads ~ dbin(theta, 10)
  theta ~ dbeta(1, 1)
}
for (model in list(coin, strsplit(coin, "  ")[[1]], path, as_function)) {
  fit <- run(model, list(heads = 7))
  stopifnot(identical(summary(fit)["theta", "posterior"], "Beta(8, 4)"))
}
stopifnot(grepl("Beta(8, 4)", format(fit), fixed = TRUE), all.equal(coef(fit), c(theta = 2 / 3)))
near(mean(draws(fit, "theta")), 2 / 3, 0.02)
half <- run(function() x ~ dnorm(0, 1) %_% T(0, ), seed = 1)
near(coef(half), sqrt(2 / pi), 0.05)

# Arrays, dimnames, NA, logicals and every bit of a double
x <- array(c(1:11 + 0.1, NA), c(2, 3, 2), list(row = c("a", "b"), col = NULL, c("\u00e9", "v")))
fit <- run(
  "model { for (i in 1:2) { for (j in 1:3) { for (k in 1:2) { x[i,j,k] ~ dnorm(m, 1) } } }
           m ~ dnorm(on * exact, 1.0E6) }",
  list(x = x, on = TRUE, exact = pi), monitor = c("x", "m"), seed = 1
)
got <- draws(fit, "x")
stopifnot(identical(got[1, 1, , , ][-12], x[-12]), identical(dimnames(got[1, 1, , , ]), dimnames(x)))
near(mean(got[, , "b", 3, "v"]), pi, 0.1)
stopifnot(identical(draws(fit, "exact")[1], pi))

# A data frame with a factor, whose levels keep their order
groups <- "model { for (i in 1:length(y)) { y[i] ~ dpois(exp(a[g[i]])) }
                   for (k in 1:2) { a[k] ~ dnorm(0, 1.0E-4) } }"
frame <- data.frame(y = c(100L, 100L, 5L, NA), g = factor(c("z", "z", "b", "b"), c("z", "b")))
set.seed(1)
fit <- run(groups, frame, monitor = "a", chains = 2, burnin = 500, draws = 4000, thin = 2)
set.seed(1)
again <- run(groups, frame, monitor = "a", chains = 2, burnin = 500, draws = 4000, thin = 2)
near(unname(coef(fit)), digamma(c(200, 5)) - log(2:1), 0.05)
stopifnot(identical(as.array(fit), as.array(again)), identical(dim(as.array(fit)), c(2000L, 2L, 2L)))
stopifnot(identical(dimnames(draws(fit, "a"))[[3]], c("z", "b")))
pooled <- run(sub("g[i]", "1", groups, fixed = TRUE), frame["y"], seed = 1)
ranked <- suppressWarnings(compare_models(pooled, apart = fit, options = list(refits = 0)))
stopifnot(identical(ranked$models$model, c("apart", "pooled")))
stopifnot(identical(evidence(pooled, apart = fit)$models$model, c("pooled", "apart")))
near(suppressWarnings(criteria(fit, refits = 0))$WAIC, ranked$models$WAIC[1], 1e-6)
stopifnot(all.equal(draws(fit, "exp(a[z])"), exp(draws(fit, "a")[, , "z"])))
near(summary(fit, "exp(a[1])", quantiles = 0.1)$q10, qgamma(0.1, 200, 2), 1)
predicted <- predict(fit, data.frame(g = factor(c("b", "z"))), seed = 1)
near(colMeans(as.matrix(predicted)), c(5, 100), 1)
stopifnot(grepl("tabular", fit$to_latex()), grepl("max(y[1:3])", format(fit$predictive_check("max(y[1:3])")), fixed = TRUE))
if (requireNamespace("coda", quietly = TRUE)) {
  chains <- coda::as.mcmc.list(fit)
  stopifnot(identical(coda::varnames(chains), c("a[1]", "a[2]")), coda::thin(chains) == 2)
  stopifnot(identical(c(chains[[2]][, 2]), draws(fit, "a")[, 2, 2]))
}
if (requireNamespace("posterior", quietly = TRUE)) {
  stopifnot(posterior::nchains(posterior::as_draws_df(fit)) == 2)
}
pdf(NULL)
plot(fit)
raises(plot(fit, "b"), "minibugs_error", "b is not among")

# A fit is a value: extending it or saving it leaves it as it was
longer <- extend(fit, 1000)
stopifnot(nrow(as.array(longer)) == 2500, identical(as.array(fit), as.array(again)))
copy <- unserialize(serialize(fit, NULL))
stopifnot(identical(as.array(copy), as.array(fit)), copy$converged, length(copy$last_values()) == 2)
closeAllConnections()
stopifnot(identical(as.array(copy), as.array(fit)))

# Conditions
raises(run("model { y ~ dnorm(m, 1) }"), "minibugs_model_error", "m is neither in the data")
raises(run(coin, list(heads = 7), chain = 2), "minibugs_usage_error", "did you mean chains?")
raises(run(coin, list(heads = 7, tails = 3)), "minibugs_note", "does not use tails")
raises(run(coin, list(heads = sum)), "minibugs_usage_error", "class function")
raises(run(coin, list(heads = 7, 3)), "minibugs_data_error", "needs a name")
raises(run(groups, frame, draws = 10, seed = 1), "minibugs_warning", "a[")
raises(draws(fit, "b"), "minibugs_error", "no node b")
raises(fit$`__class__`, "minibugs_usage_error", "there is no __class__")
raises(invoke("__import__", "os"), "minibugs_usage_error", "there is no __import__")

# The other commands
near(mle(coin, list(heads = 7))$estimates$theta$estimate, 0.7, 1e-6)
stopifnot(grepl("Beta(8, 4)", format(explain(coin, list(heads = 7))), fixed = TRUE))
stopifnot(compare(coin, list(heads = 7), seed = 1)$agrees)
near(evidence(coin, sub("1, 1", "2, 1", coin), data = list(heads = 7))$bayes_factor, 12 / 16, 1e-9)
network <- tempfile(fileext = ".bif")
writeLines(c(
  "network n { }", "variable A { type discrete [2] { yes, no }; }",
  "variable B { type discrete [2] { yes, no }; }", "probability (A) { table 0.5, 0.5; }",
  "probability (B | A) { (yes) 0.9, 0.1; (no) 0.3, 0.7; }"
), network)
near(query(network, "A", c(B = "yes"))$targets$A$yes$probability, 0.75, 1e-9)
learned <- learn(network, data.frame(A = factor(c("yes", "yes")), B = c("no", NA)), experience = 2)
near(query(learned, "A")$targets$A$yes$probability, 0.75, 1e-9)
