package main

import "testing"

func TestEveryMutantStillApplies(t *testing.T) {
	for _, m := range mutants {
		if _, err := m.source("../.."); err != nil {
			t.Errorf("%s: %v", m.name, err)
		}
	}
}
