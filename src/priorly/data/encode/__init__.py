"""Chunks of rows turned into a model's columns, in this order.

1. `schema`: which columns the model reads, and what kind of value each holds.
2. `checked_columns`: those columns of one chunk, as numbers and labels.
3. `statistics`: ranges, `levels`, `groups` and transforms' state, merged over the chunks. Beside
   it, `audit` counts dropped rows and finds `suspects`.
4. `design`: the columns that the terms become, which `layout` places in X. `centring` has those
   that default priors act on, and `response` makes y.
5. `encoding`: all of it, frozen for new rows after their `matching`. `saved` writes it as JSON.
"""
