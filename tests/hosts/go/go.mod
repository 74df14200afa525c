module hosts

go 1.24

require github.com/compactd/compactd/clients/go v0.0.0

replace github.com/compactd/compactd/clients/go => ../../../clients/go
