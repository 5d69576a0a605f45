package main

import (
	"errors"
	"fmt"

	"github.com/ratelimit/ratelimit/store/gormstore"
	"github.com/ratelimit/ratelimit/tiers"
)

// The exit codes, on which scripts depend.
const (
	exitDone = iota
	exitRefused
	exitMisused
	exitFailed
	exitDiffers
)

type exitError struct {
	code int
	error
}

func (e exitError) Unwrap() error { return e.error }

func exitWith(code int, err error) error { return exitError{code, err} }

// exitCode takes an unmarked error for a mistake in the command line, as all of cobra's are.
func exitCode(err error) int {
	if marked, ok := errors.AsType[exitError](err); ok {
		return marked.code
	} else if err != nil {
		return exitMisused
	}
	return exitDone
}

// fromStore marks an error that came of using the database.
func fromStore(err error) error {
	if _, marked := errors.AsType[exitError](err); marked || err == nil {
		return err
	}
	if _, invalid := errors.AsType[tiers.Problems](err); invalid {
		return exitWith(exitRefused, err)
	}
	for _, refusal := range []error{gormstore.ErrNotFound, gormstore.ErrConflict, gormstore.ErrInUse, errors.ErrUnsupported} {
		if errors.Is(err, refusal) {
			return exitWith(exitRefused, err)
		}
	}
	return exitWith(exitFailed, err)
}

func badFlag(name string, err error) error {
	return exitWith(exitMisused, fmt.Errorf("--%s: %w", name, err))
}
