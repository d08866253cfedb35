package xmltree

// manyAttributes is the count above which findDuplicate's bit filter fills up, and a map is
// faster.
const manyAttributes = 256

// findDuplicate looks at the attributes from first to the end of the array. It returns the
// first that has the namespace and local name of an earlier one, or 0.
func (p *parser) findDuplicate(first ID) ID {
	attributes := p.nodes[first:]
	if len(attributes) < 2 {
		return 0
	}
	if len(attributes) > manyAttributes {
		return p.findDuplicateWithMap(first)
	}
	// A filter with one bit for each hash avoids nearly all comparisons of names.
	var seen [16]uint64
	for i := range attributes {
		a := &attributes[i]
		local := p.local(a.name)
		hash := (uint32(len(local)) | uint32(local[0])<<8 | uint32(local[len(local)/2])<<16 | uint32(local[len(local)-1])<<24) * 0x9E3779B1 >> 22
		word, bit := &seen[hash/64], uint64(1)<<(hash%64)
		if *word&bit != 0 {
			for j := range i {
				if b := &attributes[j]; b.namespace == a.namespace && p.local(b.name) == local {
					return first + ID(i)
				}
			}
		}
		*word |= bit
	}
	return 0
}

func (p *parser) findDuplicateWithMap(first ID) ID {
	type expanded struct {
		namespace int32
		local     string
	}
	seen := make(map[expanded]bool, p.next()-first)
	for id := first; id < p.next(); id++ {
		key := expanded{p.nodes[id].namespace, p.Local(id)}
		if seen[key] {
			return id
		}
		seen[key] = true
	}
	return 0
}
