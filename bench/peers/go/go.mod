module hearth/peer

go 1.19
