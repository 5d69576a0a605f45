package admin

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/ratelimit/ratelimit/internal/catalogtext"
	"github.com/ratelimit/ratelimit/store/gormstore"
	"github.com/ratelimit/ratelimit/tiers"
)

// A keyFinder says which item a request is about.
type keyFinder func(*request) (gormstore.Key, error)

func defaultTierKey(*request) (gormstore.Key, error) {
	return gormstore.Key{Kind: gormstore.KindDefaultTier}, nil
}

func tierKey(r *request) (gormstore.Key, error) {
	return gormstore.Key{Kind: gormstore.KindTier, Name: catalogtext.Name(r.gin.Param("name"))}, nil
}

func policyKey(r *request) (gormstore.Key, error) {
	return gormstore.Key{Kind: gormstore.KindPolicy, Name: catalogtext.Name(r.gin.Param("name"))}, nil
}

func overrideKey(temporary bool) keyFinder {
	return func(r *request) (gormstore.Key, error) {
		customer, err := r.customer()
		return gormstore.Key{Kind: gormstore.KindOverride, Customer: customer, Temporary: temporary}, err
	}
}

// plans reads tiers and policies even if rows are invalid, so that they can be
// mended here. It then also says what is wrong.
func (s *server) plans(r *request) (plans *tiers.Catalog, invalid string, err error) {
	plans, err = s.store.Plans(r.ctx)
	if _, ok := errors.AsType[tiers.Problems](err); plans != nil && (ok || errors.Is(err, gormstore.ErrNotFound)) {
		return plans, sentence(err), nil
	}
	return plans, "", err
}

// current returns an item with no version if there is none.
func (s *server) current(r *request, key gormstore.Key) (gormstore.Item, error) {
	item, err := s.store.Get(r.ctx, key)
	if errors.Is(err, gormstore.ErrNotFound) {
		return gormstore.Item{Key: key}, nil
	}
	return item, err
}

func (s *server) getItem(find keyFinder) handler {
	return func(r *request) error {
		key, err := find(r)
		if err != nil {
			return err
		}
		item, err := s.store.Get(r.ctx, key)
		if err == nil {
			writeItem(r, http.StatusOK, item)
		}
		return err
	}
}

func (s *server) putItem(find keyFinder) handler {
	return func(r *request) error {
		key, err := find(r)
		if err != nil {
			return err
		}
		if key.Kind == gormstore.KindTier || key.Kind == gormstore.KindPolicy {
			if err := catalogtext.CheckName(key.Name); err != nil {
				return tiers.Problems{{Field: "name", Message: err.Error()}}
			}
		}
		body, err := r.body("application/json")
		if err != nil {
			return err
		}
		plans, _, err := s.plans(r)
		if err != nil {
			return err
		}
		item, err := parseItem(key, body, plans)
		if err != nil {
			return err
		}
		stored, err := s.current(r, key)
		if err != nil {
			return err
		}
		if err := checkPreconditions(r, stored); err != nil {
			return err
		}

		status := http.StatusOK
		if item.Version = stored.Version; item.Version == "" {
			status = http.StatusCreated
		}
		if item.Version, err = s.store.Put(r.ctx, item); err != nil {
			return raceError(key, err)
		}
		s.written(r)
		writeItem(r, status, item)
		return nil
	}
}

func (s *server) deleteItem(find keyFinder) handler {
	return func(r *request) error {
		key, err := find(r)
		if err != nil {
			return err
		}
		stored, err := s.store.Get(r.ctx, key)
		if err != nil {
			return err
		}
		if err := checkPreconditions(r, stored); err != nil {
			return err
		}
		if err := s.store.Delete(r.ctx, key, stored.Version); err != nil {
			return raceError(key, err)
		}
		s.written(r)
		r.gin.Status(http.StatusNoContent)
		return nil
	}
}

// checkPreconditions lets nobody replace an item without saying that they saw it.
func checkPreconditions(r *request, stored gormstore.Item) error {
	match, noneMatch := r.gin.Request.Header.Values("If-Match"), r.gin.Request.Header.Values("If-None-Match")
	switch {
	case listsVersion(noneMatch, stored.Version):
		return fail(http.StatusPreconditionFailed, "%s already exists; read it, and send its ETag in If-Match.", capital(stored.Key.String()))
	case len(match) > 0 && !listsVersion(match, stored.Version):
		return staleError(stored.Key)
	case len(match) == 0 && stored.Version != "":
		return fail(http.StatusPreconditionRequired, "%s exists; read it, and send its ETag in If-Match.", capital(stored.Key.String()))
	}
	return nil
}

// listsVersion takes weak tags too, because a proxy that compresses weakens them.
func listsVersion(header []string, version string) bool {
	return version != "" && slices.ContainsFunc(strings.Split(strings.Join(header, ","), ","), func(tag string) bool {
		tag = strings.TrimSpace(tag)
		return tag == "*" || strings.Trim(strings.TrimPrefix(tag, "W/"), `"`) == version
	})
}

func staleError(key gormstore.Key) error {
	return fail(http.StatusPreconditionFailed, "%s was changed or deleted after you read it; read it again and repeat the edit.", capital(key.String()))
}

// raceError answers a write that lost after its preconditions were checked.
func raceError(key gormstore.Key, err error) error {
	if errors.Is(err, gormstore.ErrConflict) {
		return staleError(key)
	}
	return err
}
