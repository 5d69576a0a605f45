package tiers_test

import (
	"fmt"
	"log"

	"github.com/ratelimit/ratelimit/tiers"
)

func ExampleParse() {
	catalog, err := tiers.Parse([]byte(`
default_tier: free
tiers:
  free:
    limits:
      - {name: burst, algorithm: token_bucket, limit: 100, window: 10s}
policies:
  search:
    limits:
      - {name: burst, algorithm: sliding_window, limit: 30, window: 1 minute}
`))
	if err != nil {
		log.Fatal(err)
	}
	for _, applied := range catalog.Resolve("free", "search") {
		fmt.Println(applied.Limit.Name, applied.Limit.Amount, applied.Limit.Window)
	}
	// Output:
	// burst 100 10s
	// search.burst 30 1m0s
}

func ExampleProblems() {
	_, err := tiers.Parse([]byte(`default_tier: fre
tiers:
  free:
    limits:
      - {name: burst, algorithm: fixed_window, limit: 100, window: 60}
`))
	fmt.Println(err)
	// Output:
	// tiers: the catalog has 2 problems:
	//   line 1: default_tier: there is no tier "fre"; add it under tiers, or use free
	//   line 5: tier "free", limit "burst": window: "60" is ambiguous without a unit; write 60s for seconds, 60m for minutes or 60ms for milliseconds
}
