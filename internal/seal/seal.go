// Package seal keeps other modules from implementing tiers.Source.
package seal

// Source is what tiers.Source requires. Only types that embed IsSource have it.
type Source interface {
	source()
}

// IsSource makes the type that embeds it a Source.
type IsSource struct{}

func (*IsSource) source() {}
