limits:
  # The provider allows 10,000 tokens a second and 5,000 at once. The margin covers estimates that are too low,
  # and calls that reach it closer together than they left.
  model-tokens:
    limit: 9000
    per: 1s
    burst: 1000
    priorities: { paid: 80%, batch: 20% }
