<?xml version="1.0"?>
<!-- Read only by AspectJ's weaver. The aspect does nothing unless ratelimit.aop.mode=aspectj. -->
<aspectj>
  <aspects>
    <aspect name="io.ratelimit.internal.adapter.aop.RateLimitAspect"/>
  </aspects>
</aspectj>
