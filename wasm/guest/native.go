//go:build !wasip1

package guest

// Outside a module there is no host.

func hostField(uint32) (string, bool) { return "", false }
func hostJSON() ([]byte, bool)        { return nil, false }
func hostEmit(uint32, Output)         {}
