package once

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func build(ctx context.Context, dir string, waiting func(), then func() error) error {
	return Build(ctx, dir, "witness", waiting, func() error {
		// O_EXCL shows that the folder came empty.
		file, err := os.OpenFile(filepath.Join(dir, "witness"), os.O_CREATE|os.O_EXCL, 0o644)
		if err != nil {
			return err
		}
		return errors.Join(file.Close(), then())
	})
}

func TestOnlyAWholeBuildCounts(t *testing.T) {
	dir, fills := filepath.Join(t.TempDir(), "a", "b"), 0
	expect := func(outcome error, wantFills int) {
		t.Helper()
		err := build(t.Context(), dir, nil, func() error { fills++; return outcome })
		if !errors.Is(err, outcome) || fills != wantFills {
			t.Fatalf("got %v after %d fills, want %v after %d", err, fills, outcome, wantFills)
		}
	}
	expect(errors.New("interrupted"), 1)
	expect(nil, 2)
	expect(nil, 2)
	if err := os.Remove(filepath.Join(dir, "witness")); err != nil {
		t.Fatal(err)
	}
	expect(nil, 3)
}

func TestOthersWaitForTheBuilderOrGiveUp(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "b")
	again := func() error { return errors.New("built twice") }
	waiter := make(chan error)

	err := build(t.Context(), dir, nil, func() error {
		impatient, giveUp := context.WithCancel(t.Context())
		if err := build(impatient, dir, giveUp, again); !errors.Is(err, context.Canceled) {
			t.Errorf("a cancelled wait gave %v", err)
		}
		waiting := make(chan struct{})
		go func() { waiter <- build(t.Context(), dir, func() { close(waiting) }, again) }()
		<-waiting
		return nil
	})
	if err := errors.Join(err, <-waiter); err != nil {
		t.Fatal(err)
	}
}
