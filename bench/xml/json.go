package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"log"
	"strings"

	"github.com/antchfx/xmlquery"
	"github.com/clbanning/mxj/v2"

	"github.com/waybill-go/waybill/bench/internal/orders"
	"github.com/waybill-go/waybill/bench/internal/ratio"
	"github.com/waybill-go/waybill/xmldoc"
)

func compareJSON() {
	converter, err := xmldoc.NewConverter(xmldoc.JSONOptions{})
	if err != nil {
		log.Fatal(err)
	}
	for _, r := range []struct {
		work   string
		doc    []byte
		target ratio.Target
	}{
		{"2 KB", orders.Sterling(2<<10, orderNo), ratio.Target{Speed: 10}},
		{"50 KB", orders.Sterling(50<<10, orderNo), ratio.Target{Speed: 10}},
		{"7 KB namespaced", orders.UBL(7<<10, orderNo), ratio.Target{}},
		{"900 KB namespaced", orders.UBL(900<<10, orderNo), ratio.Target{}},
	} {
		ratio.Compare("XML to JSON, "+r.work, r.target,
			conversion("waybill", r.doc, converter.Convert),
			conversion("mxj", r.doc, withMxj),
			conversion("xmlquery, encoding/json", r.doc, withXmlquery))
	}
}

// conversion times convert. It checks the first result of each round in full, and the length
// of the others.
func conversion(name string, doc []byte, convert func([]byte) ([]byte, error)) ratio.Side {
	return ratio.Side{Name: name, Run: func() (float64, error) {
		first, err := convert(doc)
		if err != nil {
			return 0, err
		}
		for _, mark := range []string{orderNo, "SKU-"} {
			if !json.Valid(first) || bytes.Count(first, []byte(mark)) != bytes.Count(doc, []byte(mark)) {
				return 0, errors.New("the JSON is invalid or lacks values")
			}
		}
		return ratio.Loop(name, 1, func() error {
			out, err := convert(doc)
			if err == nil && len(out) != len(first) {
				err = errors.New("the JSON changed")
			}
			return err
		}).Run()
	}}
}

func withMxj(doc []byte) ([]byte, error) {
	tree, err := mxj.NewMapXml(doc)
	if err != nil {
		return nil, err
	}
	return json.Marshal(tree) // quicker than mxj's own Json, which rewrites the result
}

func withXmlquery(doc []byte) ([]byte, error) {
	root, err := xmlquery.Parse(bytes.NewReader(doc))
	if err != nil {
		return nil, err
	}
	return json.Marshal(members(root))
}

// members converts an element to a map, roughly by Waybill's rules.
func members(n *xmlquery.Node) any {
	object := make(map[string]any, len(n.Attr))
	for _, a := range n.Attr {
		object[a.Name.Local] = a.Value
	}
	for child := n.FirstChild; child != nil; child = child.NextSibling {
		switch {
		case child.Type == xmlquery.ElementNode:
			switch earlier := object[child.Data].(type) {
			case nil:
				object[child.Data] = members(child)
			case []any:
				object[child.Data] = append(earlier, members(child))
			default:
				object[child.Data] = []any{earlier, members(child)}
			}
		case child.Type != xmlquery.TextNode || strings.TrimSpace(child.Data) == "":
		case len(object) == 0 && child.NextSibling == nil:
			return child.Data
		default:
			object["#text"] = child.Data
		}
	}
	return object
}
