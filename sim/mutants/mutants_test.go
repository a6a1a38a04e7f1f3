package main

import (
	"go/ast"
	"go/parser"
	"go/types"
	"path"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/tools/go/packages"
)

type importsOf struct{ *packages.Package }

func (p importsOf) Import(path string) (*types.Package, error) { return p.Imports[path].Types, nil }

// A rename must not disarm a mutant: each has to match the source, and to compile once it is applied.
func TestEveryMutantStillAppliesAndCompiles(t *testing.T) {
	core, err := packages.Load(&packages.Config{Mode: packages.LoadSyntax}, "exo/core/...")
	if err != nil {
		t.Fatal(err)
	}
	for _, m := range mutants {
		source, err := m.source("../..")
		if err != nil {
			t.Errorf("%s: %v", m.name, err)
			continue
		}
		pkg := core[slices.IndexFunc(core, func(p *packages.Package) bool { return p.PkgPath == "exo/"+path.Dir(m.file) })]
		mutated, err := parser.ParseFile(pkg.Fset, m.file, source, 0)
		if err == nil {
			others := slices.DeleteFunc(slices.Clone(pkg.Syntax), func(f *ast.File) bool {
				return filepath.Base(pkg.Fset.File(f.Pos()).Name()) == path.Base(m.file)
			})
			_, err = (&types.Config{Importer: importsOf{pkg}}).Check(pkg.PkgPath, pkg.Fset, append(others, mutated), nil)
		}
		if err != nil {
			t.Errorf("%s does not compile: %v", m.name, err)
		}
	}
}
