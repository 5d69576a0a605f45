package redisrig

import "github.com/redis/go-redis/v9/logging"

// go-redis logs every failed dial, which would bury the output of a test that
// kills its server.
func init() { logging.Disable() }
