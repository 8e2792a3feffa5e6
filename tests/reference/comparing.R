# R's and car's deviance tables, selections and profiles. Run from the repository's root.
suppressMessages({library(MASS); library(car)})
options(warn = -1, width = 200)
tight <- glm.control(epsilon = 1e-14, maxit = 500)

set.seed(1)
n <- 90
d <- data.frame(
  x = round(rnorm(n), 2), z = round(runif(n, 1, 3), 2), u = round(rnorm(n), 2),
  g = sample(c("a", "b", "c"), n, TRUE), h = sample(c("p", "q"), n, TRUE),
  w = sample(1:3, n, TRUE), t = round(runif(n, 1, 2), 1), k = sample(1:4, n, TRUE)
)
eta <- with(d, 0.4 * x + 0.3 * z + 0.5 * (g == "b") + 0.3 * x * (g == "c"))
d$yes <- rbinom(n, 1, plogis(2 * eta - 1.5))
d$s <- rbinom(n, 6, plogis(eta - 1))
d$count <- rnbinom(n, mu = d$t * exp(eta), size = 2)
d$amount <- round(rgamma(n, 6, 6 / exp(eta / 2)), 3)
d[c(4, 17), c("yes", "s", "count", "amount")] <- NA

models <- list(
  logit = glm(yes ~ x * g + z + h, binomial, d, control = tight),
  probit = glm(cbind(s, 6 - s) ~ x * g + z + h, binomial("probit"), d, control = tight),
  poisson = glm(count ~ x * g + z + h, poisson, d, offset = log(t), control = tight),
  quasipoisson = glm(count ~ x * g + z + h + offset(log(t)), quasipoisson, d, weights = w, control = tight),
  gaussian = glm(amount ~ x * g + z + h, gaussian, d, weights = w, control = tight),
  gamma = glm(amount ~ x * g + z + h, Gamma, d, control = tight),
  inverse_gaussian = glm(amount ~ x * g + z + h, inverse.gaussian("log"), d, control = tight),
  negbin = glm.nb(count ~ x * g + z + h, d, control = tight),
  no_intercept = glm(count ~ 0 + x * g + z + h, poisson, d, control = tight),
  # R's rank tolerance is epsilon / 1000, so a tighter one would miss the copy.
  aliased = glm(amount ~ x * g + z + I(2 * z) + h, gaussian, d, control = glm.control(1e-10))
)

plain <- function(table) c(list(rows = rownames(table)), lapply(table, unclass))

# Each end as a root, over refits that hold one coefficient in the offset.
roots <- function(fit) {
  kept <- !is.na(coef(fit))
  X <- model.matrix(fit)[, kept]
  b <- coef(fit)[kept]
  V <- vcov(fit, complete = FALSE)
  offset <- if (is.null(fit$offset)) 0 else fit$offset
  cutoff <- deviance(fit) + qchisq(0.95, 1) * summary(fit)$dispersion
  t(sapply(seq_along(b), function(j) sapply(c(-1, 1), function(side) {
    excess <- function(v) glm.fit(
      X[, -j], fit$y, fit$prior.weights, start = (b + (v - b[j]) * V[, j] / V[j, j])[-j],
      offset = offset + v * X[, j], family = family(fit), control = tight
    )$deviance - cutoff
    uniroot(excess, sort(b[j] + side * c(1.5, 2.4) * sqrt(V[j, j])),
      extendInt = if (side > 0) "upX" else "downX", tol = 1e-12)$root
  })))
}

# F tests divide by the larger model's Pearson dispersion, where R's divide by its mean deviance.
by_pearson <- function(table, fit, sign) {
  for (term in rownames(table)[-1]) {
    larger <- if (sign < 0) fit else glm.refit(fit, term)
    df <- df.residual(larger)
    ratio <- deviance(larger) / sum(residuals(larger, "pearson")^2, na.rm = TRUE)
    table[term, "F value"] <- table[term, "F value"] * ratio
    table[term, "Pr(>F)"] <- pf(table[term, "F value"], table[term, "Df"], df, lower.tail = FALSE)
  }
  table
}
glm.refit <- function(fit, term) {
  call <- getCall(fit)
  call[[1]] <- quote(glm)
  call$formula <- update(formula(fit), paste(". ~ . +", term))
  call$data <- quote(d)
  call$family <- family(fit)
  call$init.theta <- call$link <- NULL
  eval(call)
}

figures <- function(fit) {
  out <- list()
  small <- update(fit, . ~ . - x:g - h)
  for (test in c("LRT", "F", "Rao")) {
    out[[paste("anova", test)]] <- plain(anova(fit, test = test))
    out[[paste("drop1", test)]] <- plain(drop1(fit, test = test))
    out[[paste("add1", test)]] <- plain(add1(fit, ~ . + u * h + g:h, test = test))
    out[[paste("between", test)]] <- plain(anova(small, fit, test = test))
  }
  out[["drop1 F"]] <- plain(by_pearson(drop1(fit, test = "F"), fit, -1))
  out[["add1 F"]] <- plain(by_pearson(add1(fit, ~ . + u * h + g:h, test = "F"), fit, 1))
  if (!family(fit)$family %in% c("binomial", "poisson") && !inherits(fit, "negbin")) {
    out$t_over_z <- qt(0.95, df.residual(fit)) / qnorm(0.95)
  }
  for (test in c("LR", "F", "Wald")) for (type in 2:3) {
    if (anyNA(coef(fit)) && type == 3 && test == "Wald") next # car stops with an error
    out[[paste0("type", type, " ", test)]] <- plain(suppressMessages(
      Anova(fit, type, test, singular.ok = TRUE, vcov. = vcov(fit, complete = FALSE))
    ))
  }
  if (!is.na(AIC(fit))) {
    paths <- list(
      backward = step(fit, direction = "backward", trace = 0),
      both = step(fit, ~ . + u + g:h + z:h, trace = 0),
      bic = step(fit, list(lower = ~h, upper = ~ . + u), k = log(88), trace = 0),
      forward = step(update(fit, . ~ z), ~ z + x * g + h + u, direction = "forward", trace = 0)
    )
    out$step <- lapply(paths, function(s) list(terms = I(labels(terms(s))), aic = AIC(s)))
  }
  c(out, list(
    profile = unname(suppressMessages(confint(fit))), roots = roots(fit),
    wald = unname(confint.default(fit, level = 0.9))
  ))
}

shown <- function(table) capture.output(print(table))
logit <- models$logit
printed <- list(
  anova = shown(anova(logit)), anova_f = shown(anova(models$gamma)),
  rao = shown(anova(logit, test = "Rao")), type2 = shown(Anova(logit)),
  type2_f = shown(Anova(models$gamma, test = "F")), type3 = shown(Anova(logit, 3, "Wald")),
  drop1 = shown(drop1(logit, test = "LRT")), drop1_f = shown(by_pearson(drop1(models$quasipoisson, test = "F"), models$quasipoisson, -1)),
  add1 = shown(add1(models$gamma, ~ . + u, test = "LRT")),
  between = shown(anova(update(logit, . ~ z), logit))
)
linear <- glm(count ~ k, poisson, d, control = tight)
spans <- plain(anova(linear, update(linear, . ~ factor(k)), test = "Rao"))

jsonlite::write_json(
  list(data = d, models = lapply(models, figures), printed = printed, spans = spans),
  "tests/reference/comparing.json", digits = 11, auto_unbox = TRUE, na = "null", dataframe = "columns"
)
