package core_test

import (
	"go/ast"
	"go/types"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"
)

// pureImports are all that the core may import besides itself. None reads a clock, a file, the
// network, the environment or a random source.
var pureImports = []string{
	"cmp", "crypto/sha256", "encoding/binary", "errors", "fmt", "hash/fnv", "iter", "maps", "math", "net/netip", "regexp", "slices",
	"sort", "strconv", "strings", "time", "github.com/fxamacker/cbor/v2",
}

// pureFunctions lists, for the packages that have impure ones too, the functions that may be called.
var pureFunctions = map[string][]string{
	"time": {},
	"math": {},
	"fmt":  {"Sprintf", "Errorf"},
	"maps": {"Keys"}, // Only as the argument of slices.Sorted.
}

// mayImport gives the other top-level folders that each one may import.
var mayImport = map[string][]string{
	"core":      {},
	"sim":       {"core"},
	"transport": {"core"},
	"storage":   {"core"},
	"native":    {"core"},
	"http":      {"core"},
	"cmd":       {"core", "transport", "storage", "native", "http"},
	"chaos":     {},
}

func load(t *testing.T, config packages.Config, pattern string) []*packages.Package {
	t.Helper()
	loaded, err := packages.Load(&config, pattern)
	if err != nil || len(loaded) == 0 || packages.PrintErrors(loaded) > 0 {
		t.Fatalf("cannot load %s: %v", pattern, err)
	}
	return loaded
}

// folder returns the top-level folder of one of this module's packages.
func folder(path string) (string, bool) {
	rest, ours := strings.CutPrefix(path, "exo/")
	name, _, _ := strings.Cut(rest, "/")
	return strings.TrimSuffix(strings.TrimSuffix(name, ".test"), "_test"), ours
}

func TestFoldersImportOnlyWhatTheyMay(t *testing.T) {
	config := packages.Config{Mode: packages.NeedName | packages.NeedImports, Tests: true, BuildFlags: []string{"-tags=root"}}
	for _, pkg := range load(t, config, "exo/...") {
		from, _ := folder(pkg.PkgPath)
		allowed, known := mayImport[from]
		if !known {
			t.Errorf("%s is in no folder of the table", pkg.PkgPath)
		}
		for path := range pkg.Imports {
			if to, ours := folder(path); ours && to != from && !slices.Contains(allowed, to) {
				t.Errorf("%s imports %s", pkg.PkgPath, path)
			}
		}
	}
}

func TestCoreIsPure(t *testing.T) {
	mode := packages.NeedName | packages.NeedImports | packages.NeedSyntax | packages.NeedTypes | packages.NeedTypesInfo
	for _, pkg := range load(t, packages.Config{Mode: mode}, "exo/core/...") {
		for path := range pkg.Imports {
			if _, ours := folder(path); !ours && !slices.Contains(pureImports, path) {
				t.Errorf("%s imports %s", pkg.PkgPath, path)
			}
		}
		for _, file := range pkg.Syntax {
			ast.PreorderStack(file, nil, func(node ast.Node, parents []ast.Node) bool {
				if impurity := impurity(pkg.TypesInfo, node, parents); impurity != "" {
					t.Errorf("%s: %s", pkg.Fset.Position(node.Pos()), impurity)
				}
				return true
			})
		}
	}
}

func impurity(info *types.Info, node ast.Node, parents []ast.Node) string {
	switch node := node.(type) {
	case *ast.GoStmt, *ast.SelectStmt, *ast.ChanType:
		return "concurrency makes the order of events a matter of chance"
	case *ast.RangeStmt:
		if _, isMap := info.TypeOf(node.X).Underlying().(*types.Map); isMap {
			return "the order of a map is random"
		}
	case *ast.BinaryExpr:
		if basic, ok := info.TypeOf(node.X).Underlying().(*types.Basic); ok && basic.Info()&types.IsFloat != 0 {
			return "floating point differs between processors"
		}
	case *ast.SelectorExpr:
		function, ok := info.Uses[node.Sel].(*types.Func)
		if !ok || function.Signature().Recv() != nil {
			break
		}
		if allowed, limited := pureFunctions[function.Pkg().Path()]; limited && !slices.Contains(allowed, function.Name()) {
			return function.FullName() + " is not known to be pure"
		}
		if function.FullName() == "maps.Keys" {
			if outer, ok := parents[len(parents)-2].(*ast.CallExpr); !ok || types.ExprString(outer.Fun) != "slices.Sorted" {
				return "the keys of a map must be sorted"
			}
		}
	}
	return ""
}
