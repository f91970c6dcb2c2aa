package rdma

const opSlots = 384
