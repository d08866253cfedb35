//go:build !unix

package process

import "errors"

// Pause needs Unix.
func (p *Process) Pause() error { return errors.ErrUnsupported }

// Continue needs Unix.
func (p *Process) Continue() error { return errors.ErrUnsupported }
