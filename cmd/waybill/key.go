package main

import (
	"github.com/waybill-go/waybill/xmldoc"
)

// keyCmd is "waybill key". It prints the key that an XPath gives for each file, as a sender would
// compute it.
type keyCmd struct {
	XPath string `name:"xpath" required:"" placeholder:"X" help:"The key's expression."`
	namespaceFlags
	Files []string `arg:"" name:"file" sep:"none" help:"XML files; - is standard input."`
}

func (c *keyCmd) Run(a *app) error {
	path, err := xmldoc.Compile(c.XPath, c.namespaces())
	if err != nil {
		return usageError{err}
	}
	return a.eachFile(c.Files, func(_ string, doc []byte) error {
		key, err := path.Key(doc)
		if err != nil {
			return err
		}
		if key == nil {
			return a.printJSON(nil)
		}
		return a.printJSON(string(key))
	})
}
