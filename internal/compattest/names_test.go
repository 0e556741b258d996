package compattest

import (
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

var publicPackages = []string{"weir/config", "weir/proxy", "weir/resp", "weir/rules"}

func TestGoNames(t *testing.T) {
	t.Parallel()
	found := facts{}
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", openExportData)
	for _, path := range publicPackages {
		pkg, err := compiled.Import(path)
		must(t, err)
		for _, name := range pkg.Scope().Names() {
			if object := pkg.Scope().Lookup(name); object.Exported() {
				found.addObject(pkg.Name()+"."+name, object)
			}
		}
	}
	checkAll(t, "names.txt", found)
}

// openExportData compiles a package, and opens the compiler's description of it.
func openExportData(path string) (io.ReadCloser, error) {
	list := exec.Command("go", "list", "-export", "-f", "{{.Export}}", path)
	list.Stderr = os.Stderr
	file, err := list.Output()
	if err != nil {
		return nil, err
	}
	return os.Open(strings.TrimSpace(string(file)))
}

func (f facts) addObject(name string, object types.Object) {
	switch object := object.(type) {
	case *types.Const:
		f.add("const %s %s = %s", name, spell(object.Type()), object.Val().ExactString())
	case *types.Var:
		f.add("var %s %s", name, spell(object.Type()))
	case *types.Func:
		f.add("func %s %s", name, spell(object.Type()))
	case *types.TypeName:
		f.addType(name, object.Type())
		f.addMethods(name, object.Type())
		f.addMethods("(*"+name+")", types.NewPointer(object.Type()))
	}
}

func (f facts) addType(name string, t types.Type) {
	structure, ok := t.Underlying().(*types.Struct)
	if !ok {
		f.add("type %s %s", name, spell(t.Underlying()))
		return
	}
	f.add("type %s struct", name)
	for field := range structure.Fields() {
		if field.Exported() {
			f.add("field %s.%s %s", name, field.Name(), spell(field.Type()))
		}
	}
}

func (f facts) addMethods(receiver string, t types.Type) {
	for method := range types.NewMethodSet(t).Methods() {
		if method.Obj().Exported() {
			f.add("method %s.%s %s", receiver, method.Obj().Name(), spell(method.Type()))
		}
	}
}

var internalType = regexp.MustCompile(`\*?weir/internal/[\w/]+\.\w+`)

// spell writes a type without what no other module can depend on: the names of parameters and of internal types.
func spell(t types.Type) string {
	text := types.TypeString(withoutNames(t), nil)
	return strings.ReplaceAll(internalType.ReplaceAllString(text, "<internal>"), "weir/", "")
}

func withoutNames(t types.Type) types.Type {
	signature, ok := t.(*types.Signature)
	if !ok {
		return t
	}
	unnamed := func(tuple *types.Tuple) *types.Tuple {
		var list []*types.Var
		for v := range tuple.Variables() {
			list = append(list, types.NewParam(token.NoPos, nil, "", withoutNames(v.Type())))
		}
		return types.NewTuple(list...)
	}
	return types.NewSignatureType(nil, nil, nil, unnamed(signature.Params()), unnamed(signature.Results()), signature.Variadic())
}
