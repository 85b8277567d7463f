"""`training`: why does a port learn otherwise than its original?"""
