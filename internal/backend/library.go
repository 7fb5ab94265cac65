package backend

// Unavailable is an error of Load, on every rank alike, which says that this machine or its
// libraries cannot run the program as asked. The device stays usable.
type Unavailable struct {
	Reason    string
	ForMemory bool // it could run if more memory were free
}

func (u Unavailable) Error() string { return u.Reason }

// Described is a Program that can say what it runs.
type Described interface {
	// Library is the name and version of the NCCL that it calls, if it calls one.
	Library() string
	// Config is what the backend or the library chose for it, if anything.
	Config() string
}
