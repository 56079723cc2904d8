displayName: Weir
type: middleware
import: weir
summary: Applies Weir's gateway policies to each request
testData:
  address: http://127.0.0.1:8080/v1/forward-auth/refuse=403
