// Package xmldoc reads keys, values and tests from XML documents by XPath 1.0,
// and converts them to JSON.
//
// Compile an expression once, then call [Path.Key] on each document. To
// evaluate several expressions on one document, or to give it to a [Converter]
// as well, [Parse] it first.
//
// Every call checks the whole document, so one that is cut short after its key
// is an error. Nothing that a document refers to is ever fetched.
package xmldoc

// The work is done by the packages in internal:
//
//	xmltree     parses a document into a flat array of nodes
//	xmlcharset  converts its encoding to UTF-8
//	xmlpath     evaluates XPath on the tree, after xmlpath/syntax has parsed the expression
//	xmljson     writes the tree as JSON
//	xmlnode     writes a tree of the xmlquery library as text, for xmltree to parse
