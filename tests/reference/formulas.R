# R's model.matrix for written and generated formulas. Run from the repository's root:
#   Rscript tests/reference/formulas.R [count] [seed] [output]
# A matrix is kept as its names, its rows, and one weighted sum of each column.
library(splines)
options(warn = -1)
arguments <- c(commandArgs(TRUE), rep(NA, 3))
count <- if (is.na(arguments[1])) 300 else as.integer(arguments[1])
set.seed(if (is.na(arguments[2])) 1 else as.integer(arguments[2]))
output <- if (is.na(arguments[3])) "tests/reference/formulas.json" else arguments[3]

n <- 60
d <- data.frame(
  y = rpois(n, 3), x = round(rnorm(n), 3), z = round(runif(n, 0.5, 9), 2), k = sample(1:3, n, TRUE),
  a = sample(c("lo", "hi"), n, TRUE), b = sample(c("p", "q", "r"), n, TRUE),
  g = sample(c("u", "v", "w", "x"), n, TRUE), l = runif(n) < 0.5, m = round(runif(n, 1, 5), 1),
  s = sample(c("no", "yes"), n, TRUE), e = round(runif(n), 2), dotted.name = round(rnorm(n), 2)
)
d$m[c(3, 17)] <- NA
d$s[c(5, 17, 40)] <- NA
names(d)[names(d) == "e"] <- "two words"

written <- c(
  "1", ".", ". - x - b", ". + x:a - 1", "(. - g - m - s - `two words` - dotted.name - z - k)^2",
  ". + offset(log(z))", "a:.", "x + x", "y + x", "x + x:y", "b:a + a", "a:b - 1", "x:a - 1",
  "x:a + b - 1", "x:a + a:b - 1", "0 + l", "l:x", "x - 1 + 1", "-1 + a * b", "a + 0 + 1", "a - 0",
  "a/b/x", "(a + b)/x", "a/(b + x)", "(a * b)/x", "a * b/x", "a/b * x", "b %in% a", "a + b %in% a",
  "(x + z) %in% (a + b)", "a * x %in% b", "x %in% a %in% b", "x %in% a:b + a", "(a + b + x + z)^3",
  "(a + b + x)^2 - a:b", "(a + b)^2:x", "(a:b + x + z)^2", "a * b * x - a:b:x", "a * (b - a)",
  "(a + b) * (x + z)", "(a + b):(x + z)", "a^2", "x - (a + b) + a", "-a + b", "+x",
  "I(x^2)", "I(k^2)", "I(-k^2)", "I(2^-k)", "I(x/z)", "I(k%%2)", "I(z%/%2)", "I(-z%%2)", "I(m > 3)",
  "I(x > 0 & m > 3)", "I(x > 0 | m > 3)", "I(!x > 0)", "I(!l & x > 0 | z > 5)", "I(l * x)",
  "I(l + 1)", "(x > 0)", "(x > 0):z", "I(s == 'yes')", "I(b != \"q\")", "I(b %in% c('p', 'r'))",
  "I(m %in% c(1.5, 2) | k %in% 2:3)", "I(x - mean(x))", "I(x/sd(x))", "I(z > median(z))",
  "I(z/max(z))", "I(1e3 * x + .5 + 1e-7 + 100000 + 2L)", "I(x*z+1)", "is.na(m)", "as.numeric(l)",
  "as.integer(z)", "log(z, 2)", "log(z, base = 10)", "log2(z) + log10(z) + log1p(z)", "abs(x)",
  "exp(x) + sqrt(z)", "pmin(x, 0) + pmax(x, z, 3)", "pmin(m, 3)", "round(z) + floor(z) + ceiling(z)",
  "sin(2 * pi * z)", "ifelse(m > 3, x, 0)", "ifelse(l, 'on', 'off')", "ifelse(x > 0, l, 2)",
  "ifelse(x > 0, TRUE, FALSE)", "ifelse(x > 0, l, NA)", "ifelse(l, x, NA)", "ifelse(l, b, 'none')",
  "ifelse(x > 1, 'a', ifelse(x > 0, 'b', 'c'))", "factor(k)", "as.factor(k)", "factor(k/2)",
  "factor(l)", "factor(m > 3)", "factor(b, levels = c('r', 'p', 'q'))", "factor(k, c(3, 1))",
  "factor(k, levels = 1:3, labels = c('x', 'y', 'z'))", "factor(k, 1:3, c('x', 'y', 'x'))",
  "factor(k, levels = 0:5)", "factor(b, ordered = TRUE)", "ordered(g)", "0 + ordered(k)",
  "ordered(y)", "ordered(b, levels = c('r', 'p', 'q'))", "relevel(factor(b), 'q')",
  "relevel(factor(g), ref = 3)", "relevel(factor(k - 1), ref = 2)", "relevel(factor(k), ref = '3')",
  "interaction(a, b)", "interaction(relevel(factor(b), 'r'), a)", "C(factor(b), sum)",
  "C(factor(g), contr.helmert)", "C(factor(g), poly)", "C(factor(b), contr.SAS)", "cut(z, 3)",
  "C(factor(b), contr.treatment(3, base = 2))", "C(factor(g), contr.sum(4))",
  "cut(z, c(0, 3, 6))", "cut(z, c(0, 5, Inf))", "cut(x, c(-Inf, 0, Inf))", "cut(z * 1000, 4)",
  "cut(k, 1:3)", "cut(k, 1:3, include.lowest = TRUE)", "cut(k, 1:4, right = FALSE)", "cut(m, 2)",
  "cut(k, 1:3, right = FALSE, include.lowest = TRUE)", "cut(z, breaks = seq(0, 9, by = 3))",
  "cut(z, 2, labels = c('low', 'high'))", "cut(z, 3, labels = FALSE)", "cut(z, 3, dig.lab = 5)",
  "cut(z, 3, ordered_result = TRUE)", "cut(z, quantile(z), include.lowest = TRUE)", "scale(x)",
  "scale(m)", "scale(z, center = FALSE)", "scale(z, scale = FALSE)", "scale(z, 2, 3)", "poly(x, 1)",
  "poly(z, 5)", "poly(x, degree = 2)", "poly(x, 3, raw = TRUE)", "poly(x, 2, raw = T)", "ns(x)",
  "poly(log(z), 2)", "poly(scale(x), 2)", "I(scale(x)^2)", "ns(z, 4)", "ns(m, df = 3)", "bs(x)",
  "ns(z, knots = c(3, 6))", "ns(z, 3, intercept = TRUE)", "ns(z, 3, Boundary.knots = c(2, 7))",
  "bs(z, df = 6)", "bs(m, 4)", "bs(z, knots = 4, degree = 1)", "bs(z, 5, intercept = TRUE)",
  "bs(z, df = 4, Boundary.knots = c(2, 7))", "bs(z, degree = 2, df = 4)", "ns(y, 4)", "ns(pmax(x, 0), 3)",
  "cbind(x, z)", "cbind(x, log(z))", "cbind(exp(x), log(z))", "cbind(u = x, v = z):a",
  "`two words` * a", "log(`two words` + 1)", "dotted.name:`b`", "x + offset(z) + offset(m)"
)

plain <- c("x", "z", "a", "b", "l", "k")
fancy <- c(
  "g", "m", "s", "factor(k)", "ordered(k)", "poly(x, 2)", "ns(z, 2)", "bs(z, 3)", "scale(m)",
  "cut(z, 3)", "relevel(factor(b), \"q\")", "I(x^2)", "log(z)", "I(m > 3)", "ifelse(l, x, 0)"
)
draw <- function(depth) {
  if (depth == 0 || runif(1) < 0.15) {
    return(sample(if (runif(1) < 0.75) plain else fancy, 1))
  }
  side <- function() sprintf(if (runif(1) < 0.5) "(%s)" else "%s", draw(depth - 1))
  sign <- sample(c("+", "*", ":", "/", "%in%", "-", "^"), 1, prob = c(7, 3, 3, 2, 1, 1, 1))
  if (sign == "^") sprintf("(%s)^%d", draw(depth - 1), sample(2:3, 1)) else paste(side(), sign, side())
}

describe <- function(right, contrasts = NULL) {
  formula <- paste("y ~", right)
  frame <- model.frame(as.formula(formula), d, drop.unused.levels = TRUE)
  X <- model.matrix(terms(frame), frame, contrasts)
  rows <- as.integer(rownames(X))
  case <- list(
    formula = formula, names = I(as.character(colnames(X))), rows = length(rows),
    sums = I(signif(colSums(X * cos(rows)), 9))
  )
  if (length(contrasts)) case$contrasts <- contrasts
  case
}

cases <- lapply(written, describe)
while (length(cases) < length(written) + count) {
  right <- paste0(draw(sample(2:3, 1)), sample(c("", " - 1", " + 0"), 1, prob = c(7, 2, 1)))
  coded <- intersect(c("a", "b", "g"), all.vars(str2lang(gsub("factor\\(b\\)", "1", right))))
  coded <- coded[runif(length(coded)) < 0.25]
  kinds <- c("contr.sum", "contr.helmert", "contr.poly", "contr.SAS")
  contrasts <- if (length(coded)) sapply(coded, function(name) sample(kinds, 1), simplify = FALSE)
  case <- tryCatch(describe(right, contrasts), error = function(e) NULL)
  if (!is.null(case) && length(case$names) <= 24) cases <- c(cases, list(case))
}

json <- function(x) jsonlite::toJSON(x, auto_unbox = TRUE, digits = NA, na = "null")
writeLines(c(
  paste0("{\"data\": ", json(as.list(d)), ", \"cases\": ["),
  paste(sapply(cases, json), collapse = ",\n"), "]}"
), output)
