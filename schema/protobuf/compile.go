package protobuf

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/ast"
	"github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/waybill-go/waybill/schema/internal/codec"
)

const (
	// rootName is the file name of the schema itself, which the registry doesn't keep.
	rootName = "(schema)"
	// maxFileBytes limits each file, whose syntax tree is many times its size.
	maxFileBytes = 2 << 20
	// maxNameBytes limits a message's full name, which each of its fields repeats.
	maxNameBytes = 1000
)

var errNotReferenced = errors.New("the import is neither built in nor among the schema's references")

// standardImports has the files in google/protobuf.
var standardImports = protocompile.WithStandardImports(protocompile.CompositeResolver(nil))

func compile(source *codec.Source) (codec.Schema, error) {
	parsed, err := parse(rootName, source.Text)
	if err != nil {
		return nil, err
	}
	texts := collect(source)
	compiler := protocompile.Compiler{Resolver: protocompile.ResolverFunc(func(name string) (protocompile.SearchResult, error) {
		if name == rootName {
			return parsed, nil
		}
		if found, err := standardImports.FindFileByPath(name); err == nil {
			return found, nil
		}
		if text, ok := texts[name]; ok {
			return parse(name, text)
		}
		if text, ok := builtins[name]; ok {
			return parse(name, text)
		}
		return protocompile.SearchResult{}, errNotReferenced
	})}
	linked, err := compiler.Compile(context.Background(), rootName)
	if err != nil {
		return nil, err
	}
	files := new(protoregistry.Files)
	root, err := validate(linked[0], files)
	if err != nil {
		return nil, err
	}
	return newSchema(root, files, parsed.Proto != nil), nil
}

// collect returns the text of each reference. Where two have one name, the one nearer to the root counts.
func collect(root *codec.Source) map[string]string {
	texts := map[string]string{}
	for queue := []*codec.Source{root}; len(queue) > 0; queue = queue[1:] {
		for _, r := range queue[0].References {
			if _, seen := texts[r.Name]; !seen {
				texts[r.Name] = r.Text
				queue = append(queue, r.Source)
			}
		}
	}
	return texts
}

// parse reads one file. It gives a descriptor if the file lists its maps' entry messages, and else a syntax tree.
func parse(name, text string) (found protocompile.SearchResult, err error) {
	if len(text) > maxFileBytes {
		return found, fmt.Errorf("the file is over the limit of %d bytes", maxFileBytes)
	}
	// Any declaration has a character that base64 lacks.
	if binary, err := base64.StdEncoding.DecodeString(strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))); err == nil {
		file := new(descriptorpb.FileDescriptorProto)
		if err := (proto.UnmarshalOptions{RecursionLimit: codec.MaxDepth}).Unmarshal(binary, file); err != nil {
			return found, fmt.Errorf("the file is neither .proto text nor a descriptor in base64: %w", err)
		}
		file.Name, file.SourceCodeInfo = &name, nil
		addJSONNames(file.MessageType)
		return protocompile.SearchResult{Proto: file}, checkNames(len(file.GetPackage()), file.MessageType)
	}

	handler := reporter.NewHandler(nil)
	tree, err := parser.Parse(name, strings.NewReader(text), handler)
	if err != nil {
		return found, err
	}
	if err := checkNesting(tree); err != nil {
		return found, err
	}
	result, err := parser.ResultFromAST(tree, false, handler)
	if err != nil {
		return found, err
	}
	file := result.FileDescriptorProto()
	if markMapEntries(file.MessageType) {
		found.Proto = file
	} else {
		found.AST = tree // so that errors have a line
	}
	return found, checkNames(len(file.GetPackage()), file.MessageType)
}

func checkNesting(tree *ast.FileNode) error {
	tokens, depth := tree.Tokens(), 0
	for token, ok := tokens.First(); ok; token, ok = tokens.Next(token) {
		switch tree.TokenInfo(token).RawText() {
		case "{", "[", "<":
			depth++
		case "}", "]", ">":
			depth--
		}
		if depth > codec.MaxDepth {
			return fmt.Errorf("the file nests deeper than the limit of %d", codec.MaxDepth)
		}
	}
	return nil
}

func checkNames(prefix int, messages []*descriptorpb.DescriptorProto) error {
	if prefix > maxNameBytes {
		return fmt.Errorf("a full name is over the limit of %d bytes", maxNameBytes)
	}
	for _, m := range messages {
		if err := checkNames(prefix+1+len(m.GetName()), m.NestedType); err != nil {
			return err
		}
	}
	return nil
}

// addJSONNames fills in the usual JSON names, which Python's descriptors leave out and the compiler needs.
func addJSONNames(messages []*descriptorpb.DescriptorProto) {
	for _, m := range messages {
		for _, f := range m.Field {
			if f.JsonName == nil {
				f.JsonName = new(lowerCamel(f.GetName()))
			}
		}
		addJSONNames(m.NestedType)
	}
}

func lowerCamel(name string) string {
	words := strings.Split(name, "_")
	for i, word := range words {
		if i > 0 && word != "" {
			words[i] = strings.ToUpper(word[:1]) + word[1:]
		}
	}
	return strings.Join(words, "")
}

// markMapEntries applies "option map_entry = true", and reports whether there was one. A compiler
// refuses that option, but Confluent's Java code prints a descriptor's maps with it.
func markMapEntries(messages []*descriptorpb.DescriptorProto) (found bool) {
	for _, m := range messages {
		options := m.GetOptions().GetUninterpretedOption()
		i := slices.IndexFunc(options, func(o *descriptorpb.UninterpretedOption) bool {
			return len(o.Name) == 1 && !o.Name[0].GetIsExtension() && o.Name[0].GetNamePart() == "map_entry"
		})
		if i >= 0 {
			found = true
			m.Options.MapEntry = proto.Bool(options[i].GetIdentifierValue() == "true")
			m.Options.UninterpretedOption = slices.Delete(options, i, i+1)
		}
		found = markMapEntries(m.NestedType) || found
	}
	return found
}

// validate builds a linked file and its imports again, into files. The compiler
// trusts a descriptor that it is given, even one with two fields of one number.
func validate(file protoreflect.FileDescriptor, files *protoregistry.Files) (protoreflect.FileDescriptor, error) {
	if done, err := files.FindFileByPath(file.Path()); err == nil {
		return done, nil
	}
	for i := range file.Imports().Len() {
		if _, err := validate(file.Imports().Get(i).FileDescriptor, files); err != nil {
			return nil, err
		}
	}
	var valid protoreflect.FileDescriptor
	if standard, err := standardImports.FindFileByPath(file.Path()); err == nil {
		valid = standard.Desc
	} else {
		valid, err = protodesc.NewFile(file.(parser.Result).FileDescriptorProto(), files)
		if err != nil {
			return nil, err
		}
	}
	return valid, files.RegisterFile(valid)
}
