package count

// A Notifier is a Backend that tells when any limiter frees a permit of a counter
// that has refused an [Charge.Awaited] charge. One notice answers all the refusals
// before it. Notices can be lost, so waiters must still poll.
type Notifier interface {
	// SetListener says whom to tell. It is called once, before Listen.
	SetListener(l Listener)

	// NoticeName returns the name by which notices know the charge's counter.
	NoticeName(c *Charge) string

	// Listen reports whether notices of the charge's counter arrive at present. If
	// not, it starts an attempt to get them. It never blocks.
	Listen(c *Charge) bool
}

// A Listener is told of freed permits. Its methods must not block.
type Listener interface {
	// Freed says that the counter of this name has had a permit freed.
	Freed(name string)

	// Missed says that notices have just begun or ceased to arrive, so any counter
	// may have had a permit freed untold.
	Missed()
}
