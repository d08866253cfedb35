package consumer

import "errors"

// IsPermanent reports whether err is, or wraps, an error from Permanent.
func IsPermanent(err error) bool {
	_, is := errors.AsType[permanentError](err)
	return is
}
