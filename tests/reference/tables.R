# Rscript tests/reference/tables.R > tests/reference/tables.json
suppressMessages({library(MASS); library(mice); library(jsonlite)})
exact <- glm.control(epsilon = 1e-14, maxit = 100)
i <- seq_len(nrow(birthwt))
imputed <- lapply(1:5, function(k)
  transform(birthwt, lwt = ifelse(i %% 4 == 0, 90 + (i * k * 37) %% 83, lwt)))
pooled <- function(formula, family, ...) {
  found <- pool(as.mira(lapply(imputed, function(d) glm(formula, family, d, control = exact))), ...)
  table <- summary(found, conf.int = TRUE)
  list(estimate = table$estimate, se = table$std.error, statistic = table$statistic,
       p_value = table$p.value, lower = table$conf.low, upper = table$conf.high,
       df = table$df, fmi = found$pooled$fmi)
}
counts <- list(glm(Days ~ Eth + Age, poisson, quine, control = exact),
               glm.nb(Days ~ Eth + Age, quine, control = exact),
               glm.nb(Days ~ Eth * Age, quine, control = exact))
adjusted <- glm(low ~ lwt + factor(race), binomial, birthwt, control = exact)
ratios <- exp(cbind(coef(adjusted), confint.default(adjusted)))[-1, ]
cat(toJSON(list(
  logit = pooled(low ~ age + lwt + factor(race), binomial),
  gaussian = pooled(bwt ~ age + lwt, gaussian),
  large = pooled(bwt ~ age + lwt, gaussian, dfcom = Inf),
  criteria = list(df = sapply(counts, function(fit) attr(logLik(fit), "df")),
                  aic = sapply(counts, AIC), bic = sapply(counts, BIC)),
  cells = sprintf("%.3f (%.3f, %.3f)", ratios[, 1], ratios[, 2], ratios[, 3]),
  p = sprintf("%.3f", coef(summary(adjusted))[-1, 4]), aic = sprintf("%.1f", AIC(adjusted))
), digits = NA, auto_unbox = TRUE, pretty = TRUE))
