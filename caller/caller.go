// Package caller works out who sent a request: the subject, account and tier
// of its verified token, and its address behind trusted proxies.
package caller

// A Caller is who a request is counted against. The zero value is anonymous.
type Caller struct {
	// Subject names the user or client, in exact bytes.
	Subject string
	// Account names the paying organisation, if there is one. Without a
	// Subject, the account itself is the caller.
	Account string
	// Tier is the name of the caller's tier, or several candidates separated
	// by commas, of which the known tier of highest rank applies. With none
	// known, the default tier does.
	Tier string
}
