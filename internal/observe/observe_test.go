package observe

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestEveryObserverHearsOfACall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var o Observers
		var heard []StoreCall
		for range 2 {
			o.Add(Observer{StoreCalled: func(call StoreCall) { heard = append(heard, call) }})
		}
		failure := errors.New("down")
		err := o.Call("counter", "take", func() error {
			time.Sleep(time.Second)
			return failure
		})
		want := StoreCall{Store: "counter", Call: "take", Took: time.Second, Failed: true}
		if !errors.Is(err, failure) || !slices.Equal(heard, []StoreCall{want, want}) || o.WatchDecisions() {
			t.Errorf("got %v, and the observers heard %+v", err, heard)
		}
	})
}
