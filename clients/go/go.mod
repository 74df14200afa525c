module github.com/compactd/compactd/clients/go

go 1.24
