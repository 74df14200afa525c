module compactd

go 1.24
