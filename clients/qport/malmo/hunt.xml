<?xml version="1.0" encoding="UTF-8"?>
<Mission xmlns="http://ProjectMalmo.microsoft.com">
  <About>
    <Summary>qport: the hunt</Summary>
  </About>
  <ServerSection>
    <ServerInitialConditions>
      <!-- Midnight, so that a zombie does not burn. The floor gives the light. -->
      <Time>
        <StartTime>18000</StartTime>
        <AllowPassageOfTime>false</AllowPassageOfTime>
      </Time>
      <Weather>clear</Weather>
      <AllowSpawning>false</AllowSpawning>
    </ServerInitialConditions>
    <ServerHandlers>
      <FlatWorldGenerator generatorString="3;7,3*1;1;"/>
      <!-- Drawing also removes the last fight's corpse, rocks and drops. -->
      <DrawingDecorator>
        <DrawCuboid x1="-3" y1="3" z1="-3" x2="43" y2="18" z2="43" type="glass"/>
        <DrawCuboid x1="1" y1="3" z1="1" x2="39" y2="3" z2="39" type="sea_lantern"/>
        <DrawCuboid x1="1" y1="4" z1="1" x2="39" y2="17" z2="39" type="air"/>
      </DrawingDecorator>
      <ServerQuitWhenAnyAgentFinishes/>
    </ServerHandlers>
  </ServerSection>
  <AgentSection mode="Survival">
    <Name>hunter</Name>
    <AgentStart>
      <Placement x="24" y="4" z="30" yaw="90" pitch="0"/>
      <Inventory/>
    </AgentStart>
    <AgentHandlers>
      <ObservationFromNearbyEntities>
        <Range name="entities" xrange="60" yrange="30" zrange="60"/>
      </ObservationFromNearbyEntities>
      <!-- Only the continuous attack hurts a mob. -->
      <ContinuousMovementCommands/>
      <AbsoluteMovementCommands/>
      <ChatCommands/>
    </AgentHandlers>
  </AgentSection>
</Mission>
