# Rscript tests/reference/zero_inflated.R > tests/reference/zero_inflated.json
suppressMessages({library(pscl); library(sandwich); library(jsonlite)})
data(bioChemists)
d <- bioChemists
d$w <- 1 + seq_len(nrow(d)) %% 3
exact <- zeroinfl.control(reltol = 1e-15)
fits <- list(
  same = zeroinfl(art ~ fem + mar + kid5 + phd + ment, d, control = exact),
  own = zeroinfl(art ~ fem * kid5 + offset(log(phd)) | mar + ment, d, weights = w, control = exact)
)
some <- c(1, 300, 600, 915)
cat(toJSON(lapply(fits, function(fit) list(
  coef = as.list(coef(fit)), se = as.list(sqrt(diag(vcov(fit)))),
  hc0 = as.list(sqrt(diag(sandwich(fit)))),
  clustered = as.list(sqrt(diag(vcovCL(fit, cluster = d$ment, type = "HC0")))),
  loglik = as.numeric(logLik(fit)), aic = AIC(fit),
  response = predict(fit)[some], count = predict(fit, type = "count")[some],
  zero = predict(fit, type = "zero")[some], pearson = residuals(fit, "pearson")[some]
)), digits = NA, auto_unbox = TRUE, pretty = TRUE))
