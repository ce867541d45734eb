data {
  int n, d;
  matrix[n, d] X;
  vector[n] y;
  int flat, laplace, horseshoe, centred;
  real ratio_scale;
}
parameters {
  real intercept;
  vector[d] unit;
  real<lower=0> sigma;
  array[1 - flat] real<lower=0> ratio;
  vector<lower=0>[horseshoe * d] local;
}
transformed parameters {
  vector[d] coef = centred ? unit : ratio[1] * sigma * (horseshoe ? local .* unit : unit);
}
model {
  sigma ~ exponential(1);
  if (!flat) {
    real scale = centred ? ratio[1] * sigma : 1;
    ratio ~ cauchy(0, ratio_scale);
    local ~ cauchy(0, 1);
    if (laplace) unit ~ double_exponential(0, scale);
    else unit ~ normal(0, scale);
  }
  y ~ normal_id_glm(X, intercept, coef, sigma);
}
