package embedded

// Compact runs the log cleaner now.
func (s *Server) Compact() { s.cluster.Compact() }
