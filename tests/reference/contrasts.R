# Writes contrasts.json. Run from the repository root: Rscript tests/reference/contrasts.R
library(MASS)
library(splines)
library(emmeans)
library(marginaleffects)
options(marginaleffects_safe = FALSE)

# Text is read in alphabetical order, and without polynomial contrasts, on both sides.
plain <- function(data) {
  data[] <- lapply(data, function(x) if (is.factor(x)) factor(as.character(x)) else x)
  data
}
tables <- lapply(list(birthwt = birthwt, Insurance = Insurance, quine = quine, housing = housing,
                      Cars93 = Cars93), plain)
tables$Insurance$District <- as.integer(tables$Insurance$District)
model <- function(data, formula, family, link, ...) {
  list(data = data, formula = formula, family = family, link = link, options = list(...))
}
models <- list(
  weight = model("birthwt", "bwt ~ factor(race) * smoke + log(lwt) + poly(age, 2)",
                 "gaussian", "identity"),
  # With the knots written out, since marginaleffects would place them anew on each table.
  low = model("birthwt", paste("low ~ factor(race) + lwt + ui +",
                               "smoke * ns(age, knots = 23, Boundary.knots = c(14, 45))"),
              "binomial", "logit"),
  probit = model("birthwt", "low ~ factor(race) * smoke + age", "binomial", "probit"),
  banded = model("birthwt", "low ~ factor(race) + cut(age, c(0, 20, 30, 50)) + I(lwt > 120)",
                 "binomial", "logit"),
  gamma = model("birthwt", "I(bwt / 1000) ~ factor(race) * smoke + age", "Gamma", "inverse"),
  weighted = model("birthwt", "bwt ~ factor(race) * smoke + lwt + ht", "Gamma", "log",
                   weights = "age"),
  claims = model("Insurance", "Claims ~ factor(District) + Group + Age + offset(log(Holders))",
                 "poisson", "log"),
  argument = model("Insurance", "Claims ~ Group + Age", "poisson", "log",
                   offset = "log(Holders)"),
  trials = model("Insurance", "cbind(Claims, Holders - Claims) ~ Group + Age", "binomial", "logit"),
  days = model("quine", "Days ~ Eth * Age + Sex + Lrn", "quasipoisson", "log"),
  empty = model("quine", "Days ~ Age * Lrn + Sex", "poisson", "log"),
  cars = model("Cars93", "Price ~ Type * Origin + Horsepower", "gaussian", "identity")
)
# A smaller epsilon would hide aliased columns from glm, so it is restarted instead.
fits <- lapply(models, function(m) {
  arguments <- c(list(as.formula(m$formula), get(m$family)(m$link), tables[[m$data]]),
                 lapply(m$options, str2lang))
  fit <- do.call(glm, arguments)
  for (i in 1:20) {
    fit <- do.call(glm, c(arguments, list(start = replace(coef(fit), is.na(coef(fit)), 0))))
  }
  fit
})
covariance <- function(fit, type) {
  if (is.null(type)) vcov(fit, complete = FALSE) else sandwich::vcovHC(fit, type)
}
result <- function(model, method, arguments, labels, ...) {
  columns <- Filter(Negate(is.null), list(...))
  list(model = model, method = method, arguments = arguments, labels = labels,
       columns = lapply(columns, I))
}
labels_of <- function(table, names) unname(as.matrix(format(table[names], trim = TRUE,
                                                            justify = "none")))

grid_of <- function(model, factors, a) {
  fit <- fits[[model]]
  arguments <- list(fit, factors, by = a[["by"]], at = as.list(a[["at"]]), nesting = NULL,
                    type = a$type %||% "response", weights = a$weights %||% "equal",
                    vcov. = covariance(fit, a$vcov))
  do.call(emmeans, c(arguments, offset = a$offset))
}
means <- function(model, factors, ...) {
  a <- list(...)
  s <- as.data.frame(confint(grid_of(model, factors, a), level = a$level %||% 0.95))
  k <- match("SE", names(s))
  result(model, "emmeans", c(list(factors = factors), a), labels_of(s, c(factors, a[["by"]])),
         estimate = s[[k - 1]], se = s$SE, lower = s[[k + 2]], upper = s[[k + 3]])
}
compared <- function(model, factor, ...) {
  a <- list(...)
  grid <- grid_of(model, factor, a)
  found <- if (is.null(a$against)) pairs(grid) else
    contrast(grid, "trt.vs.ctrl", ref = match(a$against, grid@levels[[factor]]))
  s <- as.data.frame(do.call(summary, list(found, infer = TRUE, adjust = a$adjust %||% "tukey",
                                           level = a$level %||% 0.95)))
  k <- match("SE", names(s))
  result(model, "pairwise", c(list(factor = factor), a), labels_of(s, c("contrast", a[["by"]])),
         estimate = s[[k - 1]], se = s$SE, lower = s[[k + 2]], upper = s[[k + 3]],
         statistic = s[[ncol(s) - 1]], p_value = s$p.value)
}

# Richardson's extrapolation makes the numerical gradients accurate enough to compare with.
standardise <- function(f, model, a, ...) {
  fit <- fits[[model]]
  rows <- cbind(tables[[models[[model]]$data]], prior = weights(fit, "prior"))
  at <- a[["at"]]
  if (!is.null(at)) rows <- merge(rows[setdiff(names(rows), names(at))], expand.grid(at))
  dispersed <- !family(fit)$family %in% c("binomial", "poisson")
  do.call(f, list(fit, newdata = rows, wts = "prior", type = "response",
                  vcov = covariance(fit, a$vcov), df = if (dispersed) df.residual(fit) else Inf,
                  numderiv = "richardson", ...))
}
ordered_by <- function(s, keys) {
  s <- as.data.frame(s)
  if (length(keys)) s[do.call(order, unname(s[keys])), ] else s
}
averaged <- function(model, ...) {
  a <- list(...)
  keys <- c(names(a$variables) %||% a$variables, names(a[["at"]]), a[["by"]])
  s <- ordered_by(standardise(avg_predictions, model, a, variables = a$variables,
                              by = keys %||% TRUE), keys)
  result(model, "average_predictions", a, if (length(keys)) labels_of(s, keys),
         estimate = s$estimate, se = s$std.error, lower = s$conf.low, upper = s$conf.high)
}
effects <- function(model, variables, ..., slope = FALSE) {
  a <- list(...)
  keys <- c(names(a[["at"]]), a[["by"]])
  kind <- if (slope) "dydxavg" else switch(a$scale %||% "difference", difference = "differenceavg",
                                           ratio = "lnratioavg", odds_ratio = "lnoravg")
  s <- standardise(avg_comparisons, model, a, variables = variables, by = keys %||% TRUE,
                   comparison = kind)
  s <- ordered_by(s, c("contrast", keys))
  back <- if (is.null(a$scale)) identity else exp
  result(model, "margins", c(list(variables = variables), a), NULL, estimate = back(s$estimate),
         se = s$std.error * if (is.null(a$scale)) 1 else exp(s$estimate), statistic = s$statistic,
         p_value = s$p.value, lower = back(s$conf.low), upper = back(s$conf.high))
}

cases <- suppressMessages(list(
  means("weight", "race"),
  means("weight", c("race", "smoke"), level = 0.9),
  means("weight", "race", by = "smoke", at = list(age = c(20, 30), lwt = 120)),
  means("weight", "race", weights = "proportional", vcov = "HC3"),
  means("weight", "smoke", weights = "cells"),
  means("weight", "smoke", weights = "proportional", at = list(race = c(3, 1))),
  means("weight", "race", weights = "cells", at = list(smoke = c(0, 1))),
  means("low", "race"),
  means("low", "age", by = "smoke", at = list(age = c(18, 25, 32)), type = "link"),
  means("low", "race", weights = "proportional"),
  means("probit", "smoke", by = "race"),
  means("banded", "race"),
  means("banded", "race", weights = "cells"),
  means("gamma", "race"),
  means("weighted", "race", weights = "proportional"),
  means("weighted", "smoke", by = "ht", weights = "cells"),
  means("claims", "District"),
  means("claims", "Age", at = list(Holders = 100)),
  means("claims", "Group", offset = 0),
  means("argument", "Group"),
  means("trials", "Age", weights = "proportional"),
  means("days", "Age", by = "Eth"),
  means("empty", "Age"),
  means("empty", c("Age", "Lrn")),
  means("empty", "Age", weights = "cells"),
  means("cars", "Type", by = "Origin"),
  compared("weight", "race"),
  compared("weight", "race", by = "smoke", adjust = "holm"),
  compared("weight", c("race", "smoke"), vcov = "HC1"),
  compared("weight", "race", against = 2),
  compared("low", "race", level = 0.9),
  compared("low", "smoke", by = "age", at = list(age = c(20, 30))),
  compared("low", "race", type = "link", adjust = "bonferroni"),
  compared("probit", "race"),
  compared("gamma", "race", adjust = "none"),
  compared("weighted", "race", weights = "cells"),
  compared("claims", "Group"),
  compared("claims", "Age", against = "<25", adjust = "holm"),
  compared("days", "Age", by = "Eth", vcov = "HC0"),
  compared("empty", "Age", by = "Lrn"),
  compared("empty", "Age", adjust = "bonferroni"),
  compared("cars", "Type"),
  compared("cars", "Type", by = "Origin", adjust = "sidak"),
  averaged("low"),
  averaged("low", variables = "smoke"),
  averaged("low", variables = "race", by = "ui", vcov = "HC3"),
  averaged("low", variables = c("race", "smoke")),
  averaged("low", variables = "lwt"),
  averaged("low", variables = list(age = c(20, 30))),
  averaged("weight", variables = "smoke", at = list(age = c(20, 30))),
  averaged("weighted", variables = "race"),
  averaged("weighted", by = c("race", "smoke")),
  averaged("claims", variables = "District"),
  averaged("trials", by = "District"),
  effects("low", "smoke", scale = "ratio"),
  effects("low", "smoke", scale = "odds_ratio", vcov = "HC0"),
  effects("low", "race", by = "smoke"),
  effects("low", "smoke", at = list(age = c(20, 30)), scale = "ratio"),
  effects("low", "lwt", scale = "odds_ratio"),
  effects("low", "age", by = "smoke", scale = "ratio"),
  effects("low", "age", by = "race", slope = TRUE),
  effects("low", "lwt", at = list(smoke = c(0, 1)), slope = TRUE),
  effects("probit", "race", by = "ui", scale = "ratio"),
  effects("gamma", "smoke", by = "race"),
  effects("weighted", "smoke", scale = "ratio"),
  effects("claims", "District", at = list(Holders = c(10, 100))),
  effects("days", "Eth", by = c("Age", "Sex"), scale = "ratio")
))

classes <- nnet::multinom(Sat ~ Infl * Cont + Type, tables$housing, Freq, reltol = 1e-15,
                          maxit = 1000, trace = FALSE)
s <- as.data.frame(emmeans(classes, "Infl", by = "Sat"))
jsonlite::write_json(list(models = models, cases = cases,
                          multinomial = list(estimate = s$prob, se = s$SE)),
                     "tests/reference/contrasts.json", auto_unbox = TRUE, digits = I(11),
                     null = "null", na = "null")
