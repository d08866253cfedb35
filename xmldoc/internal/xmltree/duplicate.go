package xmltree

// manyAttributes is where the filter in repeated fills up and a map does better.
const manyAttributes = 256

// repeated returns the first attribute, from first to the end of the array,
// with the namespace and local name of an earlier one, or else 0.
func (p *parser) repeated(first ID) ID {
	attributes := p.nodes[first:]
	if len(attributes) < 2 {
		return 0
	}
	if len(attributes) > manyAttributes {
		return p.repeatedAmongMany(first)
	}
	// A bit for each hash spares nearly all of the comparisons.
	var seen [16]uint64
	for i := range attributes {
		a := &attributes[i]
		local := p.local(a.name)
		hash := (uint32(len(local)) | uint32(local[0])<<8 | uint32(local[len(local)/2])<<16 | uint32(local[len(local)-1])<<24) * 0x9E3779B1 >> 22
		word, bit := &seen[hash/64], uint64(1)<<(hash%64)
		if *word&bit != 0 {
			for j := range i {
				if b := &attributes[j]; b.space == a.space && p.local(b.name) == local {
					return first + ID(i)
				}
			}
		}
		*word |= bit
	}
	return 0
}

func (p *parser) repeatedAmongMany(first ID) ID {
	type expanded struct {
		space int32
		local string
	}
	seen := make(map[expanded]bool, p.next()-first)
	for id := first; id < p.next(); id++ {
		key := expanded{p.nodes[id].space, p.Local(id)}
		if seen[key] {
			return id
		}
		seen[key] = true
	}
	return 0
}
