package main

import (
	"encoding/json"

	"github.com/waybill-go/waybill/xmldoc"
)

// convertCmd is "waybill convert". It prints each XML file as one line of JSON.
type convertCmd struct {
	KeepRoot bool     `help:"Keep the root element's name."`
	Array    []string `placeholder:"PATH" help:"Always make this element an array, as in Order/Notes/Note. Repeatable."`
	Object   []string `placeholder:"PATH" help:"Always make this element an object. Repeatable."`
	Files    []string `arg:"" name:"file" sep:"none" help:"XML files; - is standard input."`
}

func (c *convertCmd) Run(a *app) error {
	converter, err := xmldoc.NewConverter(xmldoc.JSONOptions{KeepRoot: c.KeepRoot, Arrays: c.Array, Objects: c.Object})
	if err != nil {
		return usageError{err}
	}
	return a.eachFile(c.Files, func(_ string, doc []byte) error {
		converted, err := converter.Convert(doc)
		if err != nil {
			return err
		}
		return a.printJSON(json.RawMessage(converted))
	})
}
